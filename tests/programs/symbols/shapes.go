// Go, with some of its library. It computes for 300 ms.
package main

import (
	"fmt"
	"os"
	"sort"
	"time"
)

//go:noinline
func spin(count int) (total int) {
	for i := 0; i < count; i++ {
		total += i
	}
	return
}

func main() {
	sort.Strings(os.Args)
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
		spin(1000000)
	}
	fmt.Println(os.Args)
}
