// Spends its time in a leaf function, which Go gives no frame.
package main

var sink int

//go:noinline
func leaf(count int) int {
	total := 0
	for i := 0; i < count; i++ {
		total = total*31 + i
	}
	return total
}

//go:noinline
func middle() {
	sink += leaf(100000)
}

func main() {
	for i := 0; i < 1000; i++ {
		middle()
	}
}
