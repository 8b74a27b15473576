package sandbox

import (
	"context"
	"io"
	"net"
)

// balance stands in for a Service with several endpoints: each connection goes to the next ready replica.
func balance(address string, replicas []*Server) (stop func(), _ error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	go func() {
		for turn := 0; ; turn++ {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer front.Close()
				for i := range replicas {
					if replica := replicas[(turn+i)%len(replicas)]; replica.Probe(context.Background(), "/readyz") == nil {
						relay(front, replica.WebhookAddress)
						return
					}
				}
			}()
		}
	}()
	return func() { listener.Close() }, nil
}

// relay copies both ways until either side ends, for whatever reason.
func relay(front net.Conn, address string) {
	back, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer back.Close()
	go func() {
		_, _ = io.Copy(back, front)
		back.Close()
	}()
	_, _ = io.Copy(front, back)
}
