"""Each method turns a direct image into a clean one."""
