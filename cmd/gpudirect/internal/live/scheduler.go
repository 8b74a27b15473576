package live

import "regexp"

// The scheduler names two resources for each of a pod's Networks, and ends with what else it has tried.
var (
	lackOfNetworks = regexp.MustCompile(`(\d+ Insufficient networking\.gke\.io\.networks/[^ ,]+)(, \d+ Insufficient networking\.gke\.io\.networks/[^ ,]*[^ ,.]){3,}`)
	otherAttempts  = regexp.MustCompile(`( no new claims to deallocate,)? preemption: 0/.*`)
)

// ShortenSchedulerMessage cuts one down to a line or two.
func ShortenSchedulerMessage(message string) string {
	return lackOfNetworks.ReplaceAllString(otherAttempts.ReplaceAllString(message, ""), "$1 and other Networks")
}
