// Package text reads users' words safely, and puts them into messages and names.
package text

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Normalize drops letter case and outer spaces, which no value of ours depends on.
func Normalize(value string) string { return strings.ToLower(strings.TrimSpace(value)) }

// Nearest returns the known word that is closest to a misspelt one. There must be at least one.
func Nearest(word string, known []string) string {
	word = strings.ToLower(Clip(word))
	distance := func(k string) int { return levenshtein.ComputeDistance(word, strings.ToLower(k)) }
	return slices.MinFunc(known, func(a, b string) int { return cmp.Or(distance(a)-distance(b), cmp.Compare(a, b)) })
}

// Suggest returns a question that offers the nearest known word.
func Suggest(word string, known []string) string {
	if len(known) == 0 {
		return "there are none"
	}
	return fmt.Sprintf("did you mean %q?", Nearest(word, known))
}

// Quote makes a pod's text fit for a message. The API server drops a warning that holds a control character.
func Quote(text string) string { return fmt.Sprintf("%q", Clip(text)) }

// Escape is Quote for a word that reads better with no quotes.
func Escape(text string) string {
	quoted := Quote(text)
	return quoted[1 : len(quoted)-1]
}

// Clip bounds a pod's text, since an annotation can be 256 KiB long.
func Clip(text string) string {
	const limit = 100
	if len(text) > limit {
		return text[:limit] + "..."
	}
	return text
}

// List joins the first few of many names.
func List(names []string, shown int) string {
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// Count returns "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// OneLine turns each control character into a space, so that a cluster's text can break neither a table nor a terminal.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// Ranges writes each run of numbered names as one, such as vpc[1-8].
func Ranges(names []string) (parts []string) {
	for len(names) > 0 {
		prefix := strings.TrimRight(names[0], "0123456789")
		first, err := strconv.Atoi(names[0][len(prefix):])
		run := 0
		for err == nil && run < len(names) && names[run] == prefix+strconv.Itoa(first+run) {
			run++
		}
		if run < 3 {
			parts, names = append(parts, names[0]), names[1:]
		} else {
			parts, names = append(parts, fmt.Sprintf("%s[%d-%d]", prefix, first, first+run-1)), names[run:]
		}
	}
	return parts
}

// FreeName returns name, or else the first of name-2, name-3 and so on that is not taken.
func FreeName(name string, isTaken func(string) bool) string {
	free := name
	for n := 2; isTaken(free); n++ {
		free = name + "-" + strconv.Itoa(n)
	}
	return free
}

// Digest returns the first hex digits of a SHA-256 sum, for use in a name.
func Digest(text string, digits int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:digits/2])
}

// CompareNumbered orders names that differ only in a number, so that eth9 comes before eth10.
func CompareNumbered(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
