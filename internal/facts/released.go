package facts

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The released API reaches these through inject.Pod, so they stay.

type envList []EnvVar

func (l *envList) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	return json.UnmarshalDecode(decoder, (*[]EnvVar)(l))
}

// NameAndValue returns those two fields.
func (e *EnvVar) NameAndValue() (name, value string) { return e.Name, e.Value }
