package resident

// UnmapProgram does nothing on a Mac.
func UnmapProgram() {}
