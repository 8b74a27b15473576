package emulator

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
)

// Client returns an authorized client whose every request goes to the emulator, in memory, whatever its host.
func (e *Emulator) Client() *http.Client { return &http.Client{Transport: transport{e}} }

type transport struct{ *Emulator }

func (t transport) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // It is a panic's value.
			err = io.ErrUnexpectedEOF
		} else if cause != nil {
			panic(cause)
		}
	}()
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+t.token)
	r.Body = cmp.Or[io.ReadCloser](r.Body, http.NoBody)
	answer := httptest.NewRecorder()
	t.mux.ServeHTTP(answer, r)
	return answer.Result(), nil
}
