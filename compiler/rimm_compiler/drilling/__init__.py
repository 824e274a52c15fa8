"""Works out, for each Check, how to make any one of the things that it measures wrong.

`rimm test` makes these drills in the first, a middle and the last element, and on each CPU.
"""
