"""What a sample of Ruby or PHP costs, with a stack as deep as a web framework's."""

import argparse
import time

from accounts import AccountedRecorder, bpf_statistics
from measure import finish, interleave, seconds, table, target
from weights import weight, whole_share

WINDOW_S = 10
DEPTH = 100

# Each method is of another class, and the last one fills enough memory to leave the caches cold.
RUBY = f"""
{DEPTH}.times do |n|
  source = "class Layer#{{n}}; def self.call_next = Layer#{{n + 1}}.call_next; end"
  eval source, nil, "layer#{{n}}.rb"
end
class Layer{DEPTH}; def self.call_next = Array.new(100_000) {{ |n| n.to_s }}; end
loop {{ Layer0.call_next }}
"""
PHP = f"""
for ($n = 0; $n < {DEPTH}; $n++) {{
    $next = $n + 1;
    eval("class Layer$n {{ static function callNext() {{ return Layer$next::callNext(); }} }}");
}}
class Layer{DEPTH} {{
    static function callNext() {{ return array_map("strval", range(1, 100000)); }}
}}
while (true) Layer0::callNext();
"""
COMMANDS = {"Ruby": ["ruby", "-e", RUBY], "PHP": ["php", "-r", PHP]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows, whole = [], {}
    for name, command in COMMANDS.items():
        with bpf_statistics(), AccountedRecorder() as recorder:
            recorder.cgroup.start(command)
            time.sleep(1)
            recorder.settle()
            since = f"@{time.time():.3f}"
            costs = interleave({name: lambda: recorder.sample_cost(WINDOW_S)}, options.rounds)
            stacks = recorder.folded("--since", since)
        depth = sum(stack.count("_[j]") * value for stack, value in stacks.items()) / weight(stacks)
        rows.append([name, f"{depth:.0f}", costs[name].text(seconds)])
        whole[name] = 100 * whole_share(stacks)
    table("A sample", ["", "Frames", "CPU time"], rows)
    for name, share in whole.items():
        target(f"whole stacks of {name}", share, at_least=99, unit="%")
    finish()


if __name__ == "__main__":
    main()
