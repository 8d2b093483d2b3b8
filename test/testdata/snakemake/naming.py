def heading(text, mark):
    return f"{mark} {text}"
