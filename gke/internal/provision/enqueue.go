package provision

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// singletonRequest is the one request of a controller that looks at everything at once.
var singletonRequest = reconcile.Request{}

// enqueueDebounced lets a burst of changes gather for a delay, and so makes one run of it.
func enqueueDebounced(delay time.Duration) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { q.AddAfter(singletonRequest, delay) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q queue) { q.AddAfter(singletonRequest, delay) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { q.AddAfter(singletonRequest, delay) },
	}
}

// requestsForPools returns a request for each GPUPool that matches.
func requestsForPools(ctx context.Context, cache client.Reader, matches func(*v1alpha1.GPUPool) bool) (requests []reconcile.Request) {
	var pools v1alpha1.GPUPoolList
	if err := cache.List(ctx, &pools); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not list the GPUPools")
	}
	for i := range pools.Items {
		if matches(&pools.Items[i]) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&pools.Items[i])})
		}
	}
	return requests
}
