// Writes through a nil pointer. With GOTRACEBACK=crash the runtime then dumps core.
package main

import "time"

var nowhere *int

func store(value int) {
	*nowhere = value
}

//go:noinline
func work(value int) int {
	store(value)
	return value + 1
}

func main() {
	time.Sleep(50 * time.Millisecond)
	println(work(1))
}
