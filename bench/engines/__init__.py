"""The jobs of each engine. A job takes a database URL, a size and a set-up, checks its results and returns figures.

Every engine gets one Python process, a short untimed warm-up and a new database. Only the jobs that are about
separate workers start more processes.
"""
