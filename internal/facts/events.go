package facts

// The reasons of the provisioner's events that say why a pod's gate stays.
const (
	WaitingForPoolEvent = "WaitingForPool"
	PoolBlockedEvent    = "PoolBlocked"
	PoolNotAllowedEvent = "PoolNotAllowed"
)
