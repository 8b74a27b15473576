package manifest

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// author writes YAML by hand, in every style that it knows. It shares nothing with the code under test.
type author struct {
	*rand.Rand
	// anchors are those that are complete, by what they hold.
	mappings, others []string
	count            int
}

var (
	bareWords = []string{
		"a", "two words", "y", "N", "on", "Off", "yes", "true", "False", "~", "null", "0", "-7", "0644", "0o17", "089", "0x1F", "0b11", "1_000", "1e3",
		"1.10", ".5", "+1", "12:30:45", "2001-12-14", "2001-12-14T21:59:43Z", "18446744073709551615", "1e400", "a:b", "a#b", "é😀", "=", "<<", "-a",
		"http://x/y", "!!str 1", "!!str on", `!!int "12"`, "!!float 3", `!!bool "yes"`, "!!null ''", "!!binary aGk=", "!mine 12", "!!str",
		`""`, `''`, `"on"`, `'0644'`, `"<<"`, `'it''s'`, `" padded "`, `"a\tb"`, `"\ta\nb"`, `"a \nb"`, `"a\n\n"`, `"\n"`, `"\na"`, `"a\r\nb"`, `"a\Nb"`,
		`"a\Lb\n"`, `"\uFEFF"`, `"\0"`, `"# no"`, `"---"`, `"a\n---\nb"`, `" a\nb"`,
	}
	keyWords   = []string{"a", "b", "c", "d", `"a"`, `'b'`, "on", `"on"`, "yes", "0x10", "16", "1.5", `"<<"`, "a b", "!!str 7", "2001-12-14", `"a\nb"`, strings.Repeat("k", 140)}
	blockLines = []string{"text", "more text", "", "", "  indented", "\ttab", "trailing ", " ", "# no comment", "- a: b", "---", `"q" \n`, strings.Repeat("long ", 30)}
)

func (a *author) pick(words ...string) string { return words[a.IntN(len(words))] }
func (a *author) oneIn(n int) bool            { return a.IntN(n) == 0 }

func (a *author) comment() string {
	if a.oneIn(8) {
		return " # note"
	}
	return ""
}

// anchored sometimes gives an anchor to what write returns. Names come again, as YAML allows.
func (a *author) anchored(into *[]string, write func() string) string {
	text := write()
	if !a.oneIn(4) {
		return text
	}
	a.count++
	name := fmt.Sprint("n", a.count)
	if into == &a.others && len(a.others) > 0 && !strings.Contains(text, "*") && a.oneIn(4) {
		name = a.pick(a.others...)
	}
	*into = append(*into, name)
	return " &" + name + text
}

// value returns what follows a colon or a dash, up to the end of its last line.
func (a *author) value(margin string, depth int) string {
	switch choice := a.IntN(10); {
	case choice < 2 && depth > 0:
		return a.anchored(&a.mappings, func() string { return a.comment() + "\n" + a.mapping(margin+a.pick(" ", "  ", "    "), depth-1) })
	case choice < 3 && depth > 0:
		return a.anchored(&a.others, func() string {
			text, margin := a.comment()+"\n", margin+a.pick(" ", "  ")
			for range 1 + a.IntN(3) {
				text += margin + "-" + a.value(margin, depth-1)
			}
			return text
		})
	case choice < 5:
		return a.anchored(&a.others, func() string {
			text := []string{" " + a.pick("", "", "!!str ") + a.pick("|", ">") + "3" + a.pick("", "-", "+") + a.comment() + "\n"}
			for range a.IntN(4) {
				text = append(text, margin+"   "+a.pick(blockLines...)+"\n")
			}
			return strings.Join(text, "")
		})
	case choice < 6:
		return a.pick("\n", " first\n"+margin+"  second\n", " 'first\n\n"+margin+"  second'\n", " first\n\n"+margin+"  second\n")
	}
	return a.flow(margin, depth) + a.comment() + "\n"
}

func (a *author) flow(margin string, depth int) string {
	collection := func(open, end string, entry func() string) func() string {
		return func() string {
			text := []string{" " + open}
			for range a.IntN(4) {
				text = append(text, entry()+" ,"+a.pick("", "", "", a.comment()+"\n"+margin+" ", "\n"+margin+" # own line\n"+margin+" "))
			}
			return strings.Join(text, "") + end
		}
	}
	switch choice := a.IntN(8); {
	case choice == 0 && len(a.others)+len(a.mappings) > 0:
		return " *" + a.pick(append(a.others[:len(a.others):len(a.others)], a.mappings...)...)
	case choice == 1 && depth > 0:
		return a.anchored(&a.others, collection("[", "]", func() string { return a.flow(margin, depth-1) }))
	case choice < 4 && depth > 0:
		return a.anchored(&a.mappings, collection("{", "}", func() string {
			switch a.IntN(6) {
			case 0:
				return a.merge()
			case 1:
				return a.pick(keyWords...) + a.pick("", ": ")
			}
			return a.pick(keyWords...) + ":" + a.flow(margin, depth-1)
		}))
	}
	return a.anchored(&a.others, func() string { return " " + a.pick(bareWords...) })
}

func (a *author) merge() string {
	source := func() string {
		if len(a.mappings) == 0 || a.oneIn(4) {
			return "{" + a.pick(keyWords...) + ": " + a.pick("merged", "1", "off") + "}"
		}
		return "*" + a.pick(a.mappings...)
	}
	return a.pick("<<: ", "<<: ", "!!merge <<: ") + a.pick(source(), "["+source()+", "+source()+"]")
}

func (a *author) mapping(margin string, depth int) (text string) {
	for range 1 + a.IntN(4) {
		text += a.pick("", "", "", "", "", "\n", "# above\n")
		switch a.IntN(8) {
		case 0, 1:
			text += margin + a.merge() + a.comment() + "\n"
		case 2:
			text += margin + "? " + a.pick(keyWords...) + "\n" + margin + ":" + a.value(margin, depth)
		default:
			text += margin + a.pick(keyWords...) + ":" + a.value(margin, depth)
		}
	}
	return text
}

// job has free text around its template, and within the container that gets wired.
func (a *author) job(margin string) string {
	extra := func(indent string) string { return margin + indent + "extra:" + a.value(margin+indent, 3) }
	return "kind: Job\n" + extra("") +
		margin + "spec:\n" +
		margin + "  template:\n" +
		margin + "    metadata: {annotations: {gpudirect.dev/inject: tcpxo}}\n" +
		margin + "    spec:\n" +
		margin + "      containers:\n" +
		margin + "      - resources: {limits: {nvidia.com/gpu: 8}}\n" +
		a.mapping(margin+"        ", 2) +
		extra("  ")
}

// document returns a Job or a List of them, whose items share anchors.
func (a *author) document() string {
	a.mappings, a.others = nil, nil
	if a.oneIn(2) {
		return a.job("")
	}
	text := []string{"kind: List\nitems:\n"}
	for range 1 + a.IntN(2) {
		text = append(text, a.pick("", "# an item\n")+"- &job\n  "+a.job("  ")+a.pick("", "", "- *job\n", "- {<<: *job, extra: other}\n"))
	}
	return strings.Join(text, "")
}
