"""Functions that workers import, apart from the tests so that they need not import pytest."""

import os
import time


def place(_=None):
    return os.environ["LULL_NODE"], os.environ["LULL_JOB"]


def hang_on(host, value=None):
    print("begun on", os.environ["LULL_NODE"])
    if os.environ["LULL_NODE"] == host:
        time.sleep(3600)
    return value


def read(name="data"):
    with open(name) as file:
        return file.read()


def append(name, text):
    with open(name, "a") as file:
        file.write(text)


def throw(error):
    raise error


class Awkward(Exception):
    def __init__(self, path, line):
        super().__init__(f"{path}:{line} is wrong")
        self.line = line
