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


def test_the_prompt_and_a_start_up_file_that_prints(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('hello', flush=True)")
    typed = "import lull\npool = lull.Executor(1)\nf = lambda x: x + 1\nlist(pool.map(f, [1]))\nf = lambda x: -x\nlist(pool.map(f, [1]))\n"
    env = {**os.environ, "PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}"}
    done = subprocess.run([sys.executable, "-i"], input=typed, env=env, capture_output=True, text=True)
    assert done.stdout == "hello\nhello\n[2]\n[-1]\n", done.stderr
