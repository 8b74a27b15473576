package inject_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

func TestOptingIn(t *testing.T) {
	for name, tt := range map[string]struct {
		given
		namespace, want string
	}{
		"nothing":                        {},
		"annotation":                     {given: given{mode: "auto"}, want: "tcpxo"},
		"any case and spaces":            {given: given{mode: " TCPX\n"}, want: "tcpx"},
		"true":                           {given: given{mode: "True"}, want: "tcpxo"},
		"label":                          {given: given{metadata: "labels: {~/inject: schedule}"}, want: "schedule"},
		"legacy label":                   {given: given{metadata: "labels: {gpudirect: tcpx}"}, want: "tcpx"},
		"auto yields to a named stack":   {given: given{mode: "auto", metadata: "labels: {gpudirect: tcpx}"}, want: "tcpx"},
		"machine-type alone":             {given: given{annotations: "~/machine-type: A4"}, want: "rdma"},
		"networks alone":                 {given: given{annotations: "~/networks: 'n-[1-8]'"}},
		"off beats machine-type":         {given: given{mode: "off", annotations: "~/machine-type: nonsense"}},
		"namespace":                      {namespace: "Auto", want: "tcpxo"},
		"namespace off":                  {namespace: "false"},
		"pod beats namespace":            {given: given{mode: "schedule"}, namespace: "tcpx", want: "schedule"},
		"pod off beats namespace":        {given: given{mode: "false"}, namespace: "tcpx"},
		"machine-type beats namespace":   {given: given{annotations: "~/machine-type: a4"}, namespace: "off", want: "rdma"},
		"namespace skips a CPU pod":      {given: given{main: "resources: {}"}, namespace: "env"},
		"a CPU pod outlives a bad label": {given: given{main: "resources: {limits: {nvidia.com/gpu: 0}}"}, namespace: "typo"},
	} {
		t.Run(name, func(t *testing.T) {
			tt.table = "defaultMachine: a3-mega"
			if tt.namespace != "" {
				tt.cluster.NamespaceLabels = map[string]string{"gpudirect.dev/inject": tt.namespace}
			}
			w := tt.wire(t)
			assert.Equal(t, tt.want, w.Stack)
			assert.Equal(t, tt.want == "", len(w.Patch) == 0)
		})
	}
}

func TestBadValuesAreRefusedWithTheFix(t *testing.T) {
	given{mode: "tcpxoo"}.refused(t, `annotation gpudirect.dev/inject: "tcpxoo" is not a mode; did you mean "tcpxo"?`)
	given{metadata: "labels: {gpudirect: ''}"}.refused(t, `label gpudirect: "" is not a mode`)
	given{cluster: inject.Cluster{NamespaceLabels: map[string]string{"gpudirect.dev/inject": "atuo"}}}.refused(t, "the namespace's label", `did you mean "auto"?`)
	given{mode: "off", metadata: "labels: {gpudirect: tcpxo}"}.refused(t, "says off, but label gpudirect says tcpxo")
	for annotation, want := range map[string]string{
		"~/machine-type: a3-meg":                             `did you mean "a3-mega"?`,
		"~/pool: mega":                                       `there is no GPUPool "mega"`,
		"~/privileged: sure":                                 `neither "true" nor "false"`,
		"~/extra-library-path: lib":                          `"lib" is not an absolute path`,
		"~/sidecar-limits: mem=1Gi":                          `"mem" is not a resource`,
		"~/sidecar-limits: memory=1GB":                       `"1GB" is not an amount of memory`,
		"~/sidecar-requests: cpu=1e999999999":                "is not an amount of cpu",
		"~/networks: ''":                                     "is empty",
		"~/networks: 'vpc-[1-4]'":                            "lists 4 Networks, and a3-megagpu-8g has 8 GPU NICs",
		"~/networks: 'vpc-[8-1]'":                            "must count upwards",
		"~/networks: 'vpc-[0-999999999]'":                    "must count upwards",
		"~/networks: 'a,b,a'":                                `"a" is taken`,
		`~/networks: 'a"},{"x-[1-8]'`:                        "is not a Network's name",
		"~/networks: 'a[1-8]', gpudirect-networks: 'b[1-8]'": "differs from gpudirect.dev/networks",
	} {
		given{mode: "tcpxo", annotations: annotation}.refused(t, want)
	}
}

func TestUnknownKeysAreWarnedOfWithTheNearest(t *testing.T) {
	w := given{annotations: "~/injcet: auto", metadata: "labels: {~/machine-type: a4}"}.wire(t)
	assert.Empty(t, w.Patch)
	assert.Equal(t, []string{
		`annotation "gpudirect.dev/injcet" is unknown and has no effect; did you mean gpudirect.dev/inject?`,
		`label "gpudirect.dev/machine-type" is unknown and has no effect; did you mean the annotation gpudirect.dev/machine-type?`,
	}, w.Warnings)
}

func TestAMessageQuotesLittleOfALongValue(t *testing.T) {
	for _, key := range []string{"inject", "machine-type"} {
		g := given{annotations: "~/" + key + ": " + strings.Repeat("x", 200_000)}
		_, err := g.try(t, g.json(t))
		assert.Less(t, len(err.Error()), 300)
	}
}
