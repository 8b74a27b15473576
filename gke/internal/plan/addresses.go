package plan

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
)

const (
	// reservedAddresses are those that Google keeps in each subnet.
	reservedAddresses = 4
	// surgeNodes are those that an upgrade adds to a full pool.
	surgeNodes = 1
	// minHostBits lets even a small pool grow to a thousand nodes, since its subnets are never enlarged.
	minHostBits = 10
)

// privateRanges are searched in order. Google's guides use the first, and clusters mostly the last.
var privateRanges = []netip.Prefix{netip.MustParsePrefix("192.168.0.0/16"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("10.0.0.0/8")}

// A pool's block of addresses is divided into a power of two of equal subnets, one for each NIC and the rest unused.
func (p *Pool) subnetIndexBits() int { return bits.Len(uint(len(p.NICs) - 1)) }

// Block returns the block that the spec gives, if it gives one.
func (p *Pool) Block() (netip.Prefix, bool) {
	block, err := netip.ParsePrefix(p.Spec.AddressRange)
	return block, err == nil
}

// BlockBits returns the prefix length of a block with room for twice maxNodes, and so for a second pool.
func (p *Pool) BlockBits() int {
	return 32 - max(bits.Len(uint(2*p.Spec.MaxNodes+reservedAddresses-1)), minHostBits) - p.subnetIndexBits()
}

func (p *Pool) checkAddressRange() error {
	if p.Spec.AddressRange == "" {
		return nil
	}
	block, ok := p.Block()
	if !ok || !block.Addr().Is4() || block != block.Masked() {
		return fmt.Errorf("spec.addressRange is %q, and must be an IPv4 range with no host bits set, such as 192.168.0.0/19", p.Spec.AddressRange)
	}
	if MaxNodesInSubnet(block.Bits()+p.subnetIndexBits()) < p.Spec.MaxNodes {
		return fmt.Errorf("spec.addressRange is too small for %d subnets of %d nodes; give a /%d or larger",
			len(p.NICs), p.Spec.MaxNodes, 32-bits.Len(uint(p.Spec.MaxNodes+reservedAddresses+surgeNodes-1))-p.subnetIndexBits())
	}
	return nil
}

// MaxNodesInSubnet returns the highest maxNodes that fits a subnet of that prefix length.
func MaxNodesInSubnet(prefixLength int) int32 {
	return int32(1)<<min(max(32-prefixLength, 0), 24) - reservedAddresses - surgeNodes
}

// FreeBlock returns the first private block that overlaps none of those taken.
func (p *Pool) FreeBlock(taken []netip.Prefix) (netip.Prefix, bool) {
	for _, private := range privateRanges {
		for i := 0; p.BlockBits() >= private.Bits() && i < 1<<(p.BlockBits()-private.Bits()); i++ {
			if block := nthSubnet(private, p.BlockBits(), i); !slices.ContainsFunc(taken, block.Overlaps) {
				return block, true
			}
		}
	}
	return netip.Prefix{}, false
}

// Subnet returns the range of the i-th NIC.
func (p *Pool) Subnet(block netip.Prefix, i int) netip.Prefix {
	return nthSubnet(block, block.Bits()+p.subnetIndexBits(), i)
}

// BlockOf returns the block that one of the pool's subnets was cut from.
func (p *Pool) BlockOf(subnet netip.Prefix) netip.Prefix {
	return netip.PrefixFrom(subnet.Addr(), subnet.Bits()-p.subnetIndexBits()).Masked()
}

// nthSubnet returns the i-th range of that prefix length within parent.
func nthSubnet(parent netip.Prefix, length, i int) netip.Prefix {
	address := parent.Addr().As4()
	binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+uint32(i)<<(32-length))
	return netip.PrefixFrom(netip.AddrFrom4(address), length)
}
