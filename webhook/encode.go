package webhook

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/segmentio/asm/base64"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

// encodeReview writes what json.Marshal would. It adds the patch itself, whose Base64 is quicker with vector instructions.
func encodeReview(out *bytes.Buffer, kind metav1.TypeMeta, response admissionv1.AdmissionResponse) error {
	patch := response.Patch
	response.Patch = nil
	if err := json.NewEncoder(out).Encode(admissionv1.AdmissionReview{TypeMeta: kind, Response: &response}); err != nil || len(patch) == 0 {
		return err
	}
	// The response is the review's last field.
	const end = "}}\n"
	out.Truncate(out.Len() - len(end))
	out.WriteString(`,"patch":"`)
	size := base64.StdEncoding.EncodedLen(len(patch))
	out.Grow(size)
	encoded := out.AvailableBuffer()[:size]
	base64.StdEncoding.Encode(encoded, patch)
	out.Write(encoded)
	out.WriteString(`"` + end)
	return nil
}

// encodePatch writes what json.Marshal would. Most operations add a string or a variable, and those need no reflection.
func encodePatch(patch []inject.Operation) ([]byte, error) {
	out := bytes.NewBuffer(make([]byte, 0, 8<<10))
	encoder := json.NewEncoder(out)
	out.WriteByte('[')
	for i, op := range patch {
		text := out.AvailableBuffer()
		if i > 0 {
			text = append(text, ',')
		}
		text = appendString(append(text, `{"op":`...), op.Op)
		text = appendString(append(text, `,"path":`...), op.Path)
		text = append(text, `,"value":`...)
		switch value := op.Value.(type) {
		case string:
			out.Write(appendString(text, value))
		case variable:
			name, content := value.NameAndValue()
			text = appendString(append(text, `{"name":`...), name)
			if content != "" {
				text = appendString(append(text, `,"value":`...), content)
			}
			out.Write(append(text, '}'))
		default:
			out.Write(text)
			if err := encoder.Encode(value); err != nil {
				return nil, err
			}
		}
		out.WriteByte('}')
	}
	return append(out.Bytes(), ']'), nil
}

type variable interface{ NameAndValue() (name, value string) }

func appendString(text []byte, s string) []byte {
	text, _ = jsontext.AppendQuote(text, s) // Invalid UTF-8 is replaced, as by json.Marshal.
	return text
}
