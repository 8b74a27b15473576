package webhook

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRequestsThatAreNotAPodsReview(t *testing.T) {
	good := reviewOf("tcpxo")
	with := func(field string) string { return strings.Replace(good, `"name": "main"`, field+`, "name": "main"`, 1) }
	for _, c := range []struct {
		body   string
		status int
		cause  string
	}{
		{"", http.StatusBadRequest, "not a pod's AdmissionReview"},
		{"{}", http.StatusBadRequest, "with a request"},
		{good[:100], http.StatusBadRequest, "unexpected EOF"},
		{strings.Replace(good, `"Pod"`, `"Job"`, 1), http.StatusBadRequest, "only pods"},
		{strings.Replace(good, "k8s.io/v1", "k8s.io/v1beta1", 1), http.StatusBadRequest, "admission.k8s.io/v1"},
		{strings.Replace(good, "team", strings.Repeat("n", 64), 1), http.StatusBadRequest, "namespace is longer"},
		{with(`"x": ` + strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001)), http.StatusBadRequest, "not a pod's AdmissionReview"},
		{strings.Replace(good, `"8"`, `"1e-999999999"`, 1), http.StatusBadRequest, "too many digits"},
		{strings.Replace(good, `"containers": [`, `"containers": [`+strings.Repeat("{},", 1000), 1), http.StatusBadRequest, "over 1,000 containers"},
		{strings.Repeat(" ", maxBody+1), http.StatusRequestEntityTooLarge, "over 7 MiB"},
		{with(`"volumeMounts": [` + strings.Repeat("null,", maxValues) + `null]`), http.StatusRequestEntityTooLarge, "over 200000 JSON values"},
		{with(`"args": ["` + strings.Repeat(",", 2*maxValues) + `"]`), http.StatusOK, `"allowed":true`},
		{with(`"volumeMounts": [` + strings.Repeat("{},", 2000) + `{}]`), http.StatusOK, "the pod has 2001 volume mounts"},
	} {
		response := newFixture(t).post(c.body)
		assert.Equal(t, c.status, response.Code, c.cause)
		assert.Contains(t, response.Body.String(), c.cause)
	}

	status := func(edit func(*http.Request)) int {
		recorder, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mutate", strings.NewReader(good))
		edit(request)
		newFixture(t).ServeHTTP(recorder, request)
		return recorder.Code
	}
	assert.Equal(t, http.StatusOK, status(func(r *http.Request) { r.Header.Set("Content-Type", "application/json; charset=utf-8") }))
	assert.Equal(t, http.StatusUnsupportedMediaType, status(func(r *http.Request) { r.Header.Set("Content-Type", "application/yaml") }))
	assert.Equal(t, http.StatusMethodNotAllowed, status(func(r *http.Request) { r.Method = http.MethodGet }))
	assert.Equal(t, http.StatusBadRequest, status(func(r *http.Request) { r.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)) }))
	assert.Equal(t, http.StatusRequestEntityTooLarge, status(func(r *http.Request) {
		r.ContentLength, r.Body = -1, io.NopCloser(strings.NewReader(strings.Repeat(" ", maxBody+1)))
	}))
}

// FuzzReview holds that our decoder reads a body as Kubernetes' does, and that the handler answers whatever comes.
func FuzzReview(f *testing.F) {
	for _, mode := range []string{"tcpxo", "rdma", "env", "\x00"} {
		f.Add(reviewOf(mode))
	}
	f.Add(strings.Replace(reviewOf("tcpx"), `"spec": {`, `"spec": {"HostNetwork": true, "volumes": [], "tolerations": null, "securityContext": {"runAsUser": 1},`, 1))
	fixture := newFixture(f)
	f.Fuzz(func(t *testing.T, body string) {
		fixture.logs.Reset()
		response := fixture.post(body)
		require.NotEqual(t, http.StatusInternalServerError, response.Code, fixture.logs.String())
		// The two differ on a repeated name, which the API server never sends.
		if fast, ok := decodePod([]byte(body)); ok && jsontext.Value(body).IsValid() {
			require.Equal(t, decodeAsKubernetesDoes(t, []byte(body)), fast)
		}
	})
}
