// Package nccl reads what NCCL, its GPUDirect daemons and nccl-tests print, and says what that shows.
package nccl

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gpudirect/gpudirect/internal/finding"
)

// MaxBytes is the size of the largest log that is read.
const MaxBytes = 128 << 20

// Log is what one log says.
type Log struct {
	// Transports are NCCL's names for the networks that the ranks used.
	Transports []Transport
	// OverNVLink is set if ranks of different nodes were linked by NVLink.
	OverNVLink bool
	// Tests are the runs of nccl-tests. A job's own log has none.
	Tests []*Test

	// sawOneNode and sawManyNodes say which sizes of communicator NCCL reported.
	sawOneNode, sawManyNodes bool
	// pluginMissing is set if NCCL looked for a network plugin in vain.
	pluginMissing bool
	// failures has the first line of each kind.
	failures []failure
}

// Transport is a network of NCCL's, with the first host that used it.
type Transport struct{ Name, Host string }

var (
	// What kubectl logs, a container runtime and srun --label put before each line.
	linePrefix = regexp.MustCompile(`^(?:\[pod/\S+\] |\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d) (?:std(?:out|err) F )?| *\d+: )+`)
	// mpirun's --timestamp-output and --tag-output mark each piece that a rank writes, also within a line.
	mpirunTag    = regexp.MustCompile(`(?:[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ [\d:]{8} \d{4})?(?:\[\d+,\d+\])?<std(?:out|err)>:`)
	terminalCode = regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")
	// An entry of NCCL's log is HOST:PID:TID [GPU] ..., and may have the time before it.
	entryIDs     = regexp.MustCompile(`:\d+:\d+ \[-?\d+\] `)
	entryTime    = regexp.MustCompile(`\[[-\d :.]+\] $`)
	usingNetwork = regexp.MustCompile(`NCCL INFO Using network (\w{1,40})\s*$`)
	nodeCount    = regexp.MustCompile(` nNodes (\d+) `)
	hostName     = regexp.MustCompile(`[\w.-]+$`)
)

// Read parses a log in UTF-8, or in UTF-16 as PowerShell saves it.
func Read(from io.Reader) (*Log, error) {
	var text strings.Builder
	if _, err := io.Copy(&text, io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), MaxBytes+1)); err != nil {
		return nil, err
	}
	if text.Len() > MaxBytes {
		return nil, fmt.Errorf("the log is over %d MiB; cut it down, as with `head -c 100M`", MaxBytes>>20)
	}
	return Parse(text.String()), nil
}

// Parse passes over whatever it does not know.
func Parse(text string) *Log {
	l, number := &Log{}, 0
	for line := range strings.Lines(text) {
		number++
		// A progress bar ends its lines with a carriage return alone.
		for part := range strings.SplitSeq(strings.TrimRight(line, "\r\n"), "\r") {
			l.readLine(number, part)
		}
	}
	for _, test := range l.Tests {
		test.validate()
	}
	return l
}

func (l *Log) readLine(number int, line string) {
	// No line that matters is longer, and the patterns are slow on one that is.
	const maxLine = 4096
	// A log that was copied from a web page has no-break spaces.
	line = strings.ReplaceAll(line[:min(len(line), maxLine)], "\u00a0", " ")
	if strings.Contains(line, "\x1b") {
		line = terminalCode.ReplaceAllString(line, "")
	}
	line = line[len(linePrefix.FindString(line)):]
	if strings.Contains(line, "<std") {
		line = strings.TrimSpace(mpirunTag.ReplaceAllString(line, " "))
	}
	host, before := "", line
	if strings.Contains(line, "NCCL ") {
		if ids := entryIDs.FindStringIndex(line); ids != nil {
			before, host = l.cutHost(line[:ids[0]])
			l.readEntry(host, line[ids[1]:])
		} else {
			l.readEntry("", line)
		}
	}
	l.matchSignatures(number, host, line)
	l.readTestLine(number, strings.TrimSpace(before))
}

// cutHost takes the host's name off the end of text. nccl-tests prints a row in pieces, so an entry of
// NCCL's can follow a number with no space between, and only the names of the ranks' hosts tell the two apart.
func (l *Log) cutHost(text string) (before, host string) {
	const maxHost = 253
	host = hostName.FindString(text[max(strings.LastIndexByte(text, ' ')+1, len(text)-maxHost):])
	if len(l.Tests) > 0 {
		for i := range len(host) {
			if l.Tests[len(l.Tests)-1].gpusByHost[host[i:]] > 0 {
				host = host[i:]
				break
			}
		}
	}
	if before = strings.TrimSuffix(text, host); before != "" {
		before = entryTime.ReplaceAllString(before, "")
	}
	return before, host
}

func (l *Log) readEntry(host, entry string) {
	switch {
	// Another rank's text may follow the name at once, which must not hide a fallback.
	case strings.Contains(entry, "Using network "+socketTransport), strings.Contains(entry, "via NET/"+socketTransport+"/"):
		l.addTransport(socketTransport, host)
	case strings.Contains(entry, "Using network "):
		if m := usingNetwork.FindStringSubmatch(entry); m != nil {
			l.addTransport(m[1], host)
		}
	case strings.Contains(entry, "via P2P/MNNVL"):
		l.OverNVLink = true
	case strings.Contains(entry, " nNodes "):
		if m := nodeCount.FindStringSubmatch(entry); m != nil {
			l.sawOneNode, l.sawManyNodes = l.sawOneNode || m[1] == "1", l.sawManyNodes || m[1] != "1"
			// NCCL counts the hosts that NVLink joins as one node.
			l.OverNVLink = l.OverNVLink || m[1] == "1" && strings.Contains(entry, " MNNVL 1")
		}
	}
}

func (l *Log) addTransport(name, host string) {
	const maxTransports = 8
	if len(l.Transports) < maxTransports && !slices.ContainsFunc(l.Transports, func(t Transport) bool { return t.Name == name }) {
		l.Transports = append(l.Transports, Transport{name, host})
	}
}

// staysOnOneNode reports whether the network cannot have mattered.
func (l *Log) staysOnOneNode() bool {
	if len(l.Tests) > 0 {
		return !slices.ContainsFunc(l.Tests, func(t *Test) bool { return len(t.Hosts) != 1 || !t.Ended })
	}
	return l.sawOneNode && !l.sawManyNodes
}

// Diagnose names the known failures in the log. Transport is the one that NCCL should have used, or "" if any
// but plain TCP will do.
func (l *Log) Diagnose(transport string) (findings finding.List) {
	for _, f := range l.failures {
		if !f.generic {
			findings.Add(f.finding())
		}
	}
	// That a rank stopped is news only if nothing says why.
	if i := slices.IndexFunc(l.failures, func(f failure) bool { return f.generic }); i >= 0 && len(findings) == 0 {
		findings.Add(l.failures[i].finding())
	}
	if !l.staysOnOneNode() {
		for _, used := range l.Transports {
			findings.Add(l.judgeTransport(used, transport))
		}
	}
	return findings
}
