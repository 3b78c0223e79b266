"""Finding a scanner's errors from one of its scans: timing, shape, the receiver's phase, and a body's own speed."""
