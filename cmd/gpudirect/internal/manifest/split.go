package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
)

// part is the text of one document, and how many lines of its file come before it.
type part struct {
	text   []byte
	lines  int
	isJSON bool
}

var (
	documentStart = regexp.MustCompile(`^---([ \t]*\n|[ \t]+|$)`)
	jsonString    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// splitYAML cuts at each "---", as kubectl does before it parses.
func splitYAML(data []byte) []part {
	parts, lines, hasContent := []part{{}}, 0, false
	for line := range bytes.Lines(data) {
		last := &parts[len(parts)-1]
		if start := documentStart.Find(line); start != nil {
			line = line[len(start):]
			if len(parts) == 1 && !hasContent && len(bytes.TrimSpace(last.text)) > 0 {
				// The comments at the top of a file, such as its licence, stay with its first document.
				last.text, hasContent = append(last.text, start...), true
			} else {
				parts = append(parts, part{lines: lines + bytes.Count(start, []byte("\n"))})
				last = &parts[len(parts)-1]
			}
		} else if bytes.HasPrefix(line, []byte("%YAML ")) {
			line = []byte("\n")
		}
		trimmed := bytes.TrimSpace(line)
		hasContent = hasContent || (len(trimmed) > 0 && trimmed[0] != '#')
		last.text, lines = append(last.text, line...), lines+1
	}
	// kubectl ends the last line too, which a block scalar there can tell.
	if last := &parts[len(parts)-1]; !bytes.HasSuffix(last.text, []byte("\n")) {
		last.text = append(last.text, '\n')
	}
	return parts
}

// splitJSON returns the objects of a JSON stream.
func splitJSON(data []byte) (parts []part, isJSON bool) {
	var lines int
	var counted int64
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var object json.RawMessage
		if err := decoder.Decode(&object); err != nil {
			return parts, errors.Is(err, io.EOF)
		}
		start := decoder.InputOffset() - int64(len(object))
		lines, counted = lines+bytes.Count(data[counted:start], []byte("\n")), start
		parts = append(parts, part{jsonAsYAML(object), lines, true})
	}
}

// jsonAsYAML writes strings without what YAML lacks or reads otherwise, such as \/, surrogate pairs and a raw U+0085.
func jsonAsYAML(data []byte) []byte {
	return jsonString.ReplaceAllFunc(data, func(literal []byte) []byte {
		var text string
		if err := json.Unmarshal(literal, &text); err != nil {
			return literal
		}
		return strconv.AppendQuote(nil, text)
	})
}
