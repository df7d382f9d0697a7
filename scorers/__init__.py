"""Turn a reply into a score, and scores into intervals and estimates, with pure functions.

Reading a reply starts in reply_score.py. It needs only the standard library, as do intervals.py and rules.py,
because exported datasets carry a copy of them.
"""
