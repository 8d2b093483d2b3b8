mark: "#"
