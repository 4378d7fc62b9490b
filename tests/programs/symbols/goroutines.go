// goroutines MILLISECONDS: a goroutine spends that long in each place that is hard to unwind from.
package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

type node struct{ next *node }

var (
	kept   *node
	sum    int
	slept  time.Duration
	places = []func(){compute, callKernel, readClock, block, allocate, growStack, yield}
)

//go:noinline
func compute() {
	for i := 0; i < 100000; i++ {
		sum += i
	}
}

//go:noinline
func callKernel() {
	var status syscall.Stat_t
	for i := 0; i < 100; i++ {
		_ = syscall.Stat("/", &status)
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 1000; i++ {
		sum += time.Now().Nanosecond()
	}
}

//go:noinline
func block() {
	_ = syscall.Nanosleep(&syscall.Timespec{Nsec: 20e6}, nil)
	slept += 20 * time.Millisecond
}

//go:noinline
func allocate() {
	kept = nil
	for i := 0; i < 100000; i++ {
		kept = &node{kept}
	}
}

//go:noinline
func descend(depth int) byte {
	var room [1000]byte
	if depth > 0 {
		room[depth] = descend(depth - 1)
	}
	return room[sum&1]
}

//go:noinline
func growStack() {
	done := make(chan byte)
	go func() { done <- descend(100) }()
	<-done
}

//go:noinline
func yield() {
	for i := 0; i < 100; i++ {
		runtime.Gosched()
	}
}

// spent leaves out waits for a CPU, so that a busy machine takes no samples from a place.
func spent() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return slept + time.Duration(usage.Utime.Nano()+usage.Stime.Nano())
}

//go:noinline
func visit(each time.Duration, done chan bool) {
	for _, place := range places {
		for start := spent(); spent()-start < each; {
			place()
		}
	}
	close(done)
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	done := make(chan bool)
	go visit(time.Duration(milliseconds)*time.Millisecond, done)
	<-done
}
