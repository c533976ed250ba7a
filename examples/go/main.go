// A softmax through cgo, called from several goroutines, each with its own plan.
//
// usage: go run . [DEVICE], with weft where pkg-config and the loader find it
package main

// #cgo pkg-config: weft
// #include <stdlib.h>
// #include <weft/weft.h>
import "C"

import (
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"sync"
	"unsafe"
)

// Error is a failed call, with weft's status and message.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// try makes some calls and, if they say that one failed, gives the failure. weft keeps that for each thread,
// so the goroutine must not move to another meanwhile.
func try(calls func() bool) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if calls() {
		return nil
	}
	return &Error{int(C.wf_last_status()), C.GoString(C.wf_last_error())}
}

var inputName, outputName = C.CString("x"), C.CString("y")

// Softmax is a plan for vectors of one length. One goroutine at a time may use it.
type Softmax struct{ plan *C.wf_plan }

// NewSoftmax compiles one. A failure while the graph is built passes through to wf_compile.
func NewSoftmax(deviceName string, length int) (softmax Softmax, err error) {
	name := C.CString(deviceName)
	defer C.free(unsafe.Pointer(name))
	err = try(func() bool {
		graph, device, shape := C.wf_graph_new(), C.wf_device_open(name), C.int64_t(length)
		defer C.wf_graph_free(graph)
		defer C.wf_device_close(device)
		C.wf_output(graph, outputName, C.wf_softmax(C.wf_input(graph, inputName, C.WF_F32, 1, &shape), 0))
		softmax.plan = C.wf_compile(graph, device, nil)
		return softmax.plan != nil
	})
	return
}

// Apply replaces the values. weft keeps no pointer to them, as cgo requires.
func (s Softmax) Apply(values []float32) error {
	var data unsafe.Pointer
	if len(values) > 0 {
		data = unsafe.Pointer(&values[0])
	}
	bytes := C.size_t(4 * len(values))
	return try(func() bool {
		return C.wf_tensor_write(C.wf_plan_tensor(s.plan, inputName), data, bytes) == C.WF_OK &&
			C.wf_plan_run(s.plan) == C.WF_OK &&
			C.wf_tensor_read(C.wf_plan_tensor(s.plan, outputName), data, bytes) == C.WF_OK
	})
}

// Close frees the plan.
func (s Softmax) Close() { C.wf_plan_free(s.plan) }

func describe(device string, values []float32) string {
	softmax, err := NewSoftmax(device, 3)
	if err != nil {
		log.Fatal(err)
	}
	defer softmax.Close()
	var failure *Error
	if errors.As(softmax.Apply(values), &failure) {
		return fmt.Sprintf("status %d: %v", failure.Status, failure)
	}
	return fmt.Sprintf("%.3f", values)
}

func main() {
	device := "auto"
	if len(os.Args) > 1 {
		device = os.Args[1]
	}
	requests := [][]float32{{1, 2, 3}, {5, 5, 5}, {1, 2}}
	answers := make([]string, len(requests))
	var group sync.WaitGroup
	for i := range requests {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			answers[i] = describe(device, requests[i])
		}(i)
	}
	group.Wait()
	for _, answer := range answers {
		fmt.Println(answer)
	}
}
