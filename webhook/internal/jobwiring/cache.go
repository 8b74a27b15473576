package jobwiring

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/list"
)

// A cluster can keep finished Jobs, and so their records, without limit. A record that is not cached is only slower to follow.
const (
	maxCached = 4096
	cachedFor = 24 * time.Hour
)

// cache is a mirror.Store of the records that were last written or used.
type cache struct{ records *utilcache.LRUExpireCache }

func newCache() cache { return cache{utilcache.NewLRUExpireCache(maxCached)} }

func (c cache) Put(key string, record metav1.Object) {
	record.SetManagedFields(nil)
	c.records.Add(key, record, cachedFor)
}

func (c cache) Remove(key string) { c.records.Remove(key) }

func (c cache) Keys() []string {
	return list.Map(c.records.Keys(), func(key any) string { return key.(string) })
}

// get returns a record that the caller must not change.
func (c cache) get(key client.ObjectKey) *v1alpha1.JobWiring {
	if record, ok := c.records.Get(key.String()); ok {
		return record.(*v1alpha1.JobWiring)
	}
	return emptyRecord(key)
}

// emptyRecord stands for a record that is not known to be stored.
func emptyRecord(key client.ObjectKey) *v1alpha1.JobWiring {
	return &v1alpha1.JobWiring{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}
