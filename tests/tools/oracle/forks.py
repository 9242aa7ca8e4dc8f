"""Some arguments crash or hang Paddle, so each question gets a process."""

import os
import pickle
import signal


def forked(function, *args, seconds=10):
    """What `function` returns in a child process, or None if it raises, crashes or takes too long."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(seconds)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            for crash in (signal.SIGSEGV, signal.SIGFPE, signal.SIGABRT):
                signal.signal(crash, signal.SIG_DFL)  # Paddle's handler is slow
            with open(writing, "wb") as pipe:
                pipe.write(pickle.dumps(function(*args)))
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with open(reading, "rb") as pipe:
        result = pipe.read()
    return None if os.waitpid(child, 0)[1] else pickle.loads(result)
