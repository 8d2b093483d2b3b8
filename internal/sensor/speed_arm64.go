package sensor

const streamBytes = 2 << 20

// vectorUnits returns those that can be used here, the widest last. Every arm64 CPU has NEON.
func vectorUnits() []vectorUnit { return []vectorUnit{plainUnit, {"asimd", 16 * 2, multiplyAddNEON}} }

// evict puts a buffer of whole lines out of every cache.
func evict(buffer []byte)

func multiplyAddNEON(steps int, x, y float64, out *sums)
