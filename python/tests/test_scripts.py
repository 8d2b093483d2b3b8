"""Programs as people write them, with their functions in __main__."""

import os
import subprocess
import sys

from conftest import output_of, python


def test_a_script_with_no_guard_on_a_host_that_is_not_trusted(tmp_path):
    (tmp_path / "elsewhere.py").write_text("rate = 6")
    script = f"""
        import dataclasses, sys
        sys.path.append({str(tmp_path)!r})
        import lull
        print("once")
        scale, model, table = 1, None, {{}}

        @dataclasses.dataclass
        class Point:
            x: int
            def scaled(self):
                return self.x * scale

        def load(name):
            global model
            model = name
            table["loaded"] = True

        def work(n):
            import elsewhere
            return Point(n * elsewhere.rate), model, table

        pool = lull.Executor(1, on="cy", initializer=load, initargs=["big"])
        point, *rest = pool.submit(work, 7).result()
        scale = 2
        print(point == Point(42), point.scaled(), rest, "joblib" in sys.modules)
        pool.submit(print, "finished at exit")
    """
    assert output_of(python(script)) == "once\nTrue 84 ['big', {'loaded': True}] False\nfinished at exit\n"


def test_a_scripts_caches_and_logging():
    script = """
        import functools, logging, subprocess, sys
        import lull
        logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(levelname)s %(message)s")
        scale = 1

        @functools.cache
        def load(n):
            logging.info("loading %d", n)
            logging.debug("unwanted")
            return n * scale

        @functools.lru_cache(maxsize=100)
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)

        class Model:
            @functools.cache
            def size(self):
                return 5

        with lull.Executor(1, idle_timeout=3600) as pool:
            print(pool.submit(lambda: load(1)).result(), pool.submit(load, 1).result())
            scale = 10
            print(*pool.map(load, [1, 2]), pool.submit(fib, 80).result(), pool.submit(Model().size).result())
            print(pool.submit(Model).result().size(), b"script.py" in subprocess.check_output(["lull", "jobs"]))
    """
    assert output_of(python(script)) == "INFO loading 1\n1 1\nINFO loading 2\n1 20 23416728348467685 5\n5 True\n"


def test_the_prompt_and_a_start_up_file_that_prints(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('hello', flush=True)")
    typed = "import lull\npool = lull.Executor(1)\nf = lambda x: x + 1\nlist(pool.map(f, [1]))\nf = lambda x: -x\nlist(pool.map(f, [1]))\n"
    env = {**os.environ, "PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}"}
    done = subprocess.run([sys.executable, "-i"], input=typed, env=env, capture_output=True, text=True)
    assert done.stdout == "hello\nhello\n[2]\n[-1]\n", done.stderr
