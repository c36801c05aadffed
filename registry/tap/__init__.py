"""What ``registry record`` puts into the user's program.

These files are copied, and run where ``registry`` is not installed, on Python 3.8 or later. So they
import only each other, the standard library and numpy.
"""
