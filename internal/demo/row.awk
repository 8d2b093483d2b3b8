# Draws one row of the Mandelbrot set: awk -f row.awk ROW FILE SAMPLES
BEGIN {
	row = ARGV[1]; samples = ARGV[3]
	for (column = 0; column < 78; column++) {
		ink = 0
		for (s = 0; s < samples; s++) {
			cx = -2.1 + (column + s * 0.618 % 1) * 2.8 / 78
			cy = -1.1 + (row - 1 + (s + 0.5) / samples) * 2.2 / 21
			x = y = 0
			# Points that have escaped stay in the loop, so that all rows take as long.
			for (i = 0; i < 40; i++) {
				t = x * x - y * y + cx; y = 2 * x * y + cy; x = t
				if (x * x + y * y < 4) ink++; else x = y = 4
			}
		}
		line = line substr("  .:-=+*#@", 1 + int(9.2 * ink / samples / 40), 1)
	}
	sub(/ +$/, "", line)
	print line >ARGV[2]
}
