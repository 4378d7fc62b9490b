<?php
// Prints a line when it is ready. Each line on stdin is a job and its seconds of CPU time, and is
// answered, when that is done, with the microseconds that each of its steps took.

namespace Shop;

function cpu_time(): int
{
    $usage = getrusage();
    return ($usage["ru_utime.tv_sec"] + $usage["ru_stime.tv_sec"]) * 1000000
        + $usage["ru_utime.tv_usec"] + $usage["ru_stime.tv_usec"];
}

function serve(float $seconds, callable ...$steps): array
{
    $spent = array_fill(0, count($steps), 0);
    for ($now = cpu_time(), $end = $now + $seconds * 1e6; $now < $end;) {
        // Turns of one length could stay in step with the sampling timer.
        $rounds = mt_rand(1, 100000);
        foreach ($steps as $i => $step) {
            $step($rounds);
            [$before, $now] = [$now, cpu_time()];
            $spent[$i] += $now - $before;
        }
    }
    return $spent;
}

// Nothing in its loop makes the interpreter store its place.
function spin(int $rounds): int
{
    $state = 1;
    while ($rounds--) {
        $state = (($state * 69069 + 1) & 0xffffff) * 5 + ($state >> 3) + ($state >> 7); // hot
    }
    return $state;
}

class Cart
{
    public function total(int $rounds): int
    {
        return spin(3 * $rounds) + 1;
    }

    public function __call(string $name, array $arguments): int
    {
        return spin($arguments[0]) + 1;
    }
}

function light(int $rounds): int
{
    return spin($rounds) + 1;
}

function rank(int $rounds): void
{
    $pair = [$rounds, $rounds];
    usort($pair, __NAMESPACE__ . '\compare');
}

function compare(int $one, int $other): int
{
    return spin($one) - $other;
}

function digest(int $rounds): array
{
    return array_map("md5", [str_repeat("x", 4 * $rounds)]);
}

// Most of its time goes to entering and leaving the interpreter.
function briefly(int $rounds): array
{
    return array_map(__NAMESPACE__ . '\same', range(0, $rounds));
}

function same(int $value): int
{
    return $value;
}

function leaves(int $rounds): \Generator
{
    yield 0;
    yield spin($rounds);
}

function branches(int $rounds): \Generator
{
    yield from leaves($rounds);
}

function tree(int $rounds): \Generator
{
    yield from branches($rounds);
}

function iterate(int $rounds): void
{
    foreach (tree($rounds) as $_) {
    }
}

function in_fiber(int $rounds): void
{
    rank(\Fiber::suspend());
}

function schedule(int $rounds): void
{
    $fiber = new \Fiber(__NAMESPACE__ . '\in_fiber');
    $fiber->start($rounds);
    $fiber->resume($rounds);
}

function render(int $rounds): void
{
    require __DIR__ . "/template.php";
}

function größe猫(int $rounds): int
{
    return spin($rounds) + 1;
}

function search(int $rounds): int
{
    return preg_match_all('/(a|b)+c/', str_repeat("ababab ", intdiv($rounds, 10)) . "c");
}

function recurse(int $depth, callable $then): array
{
    return $depth ? [...recurse($depth - 1, $then)] : $then();
}

// Each function is compiled where the one before it was freed.
function remade(float $seconds): array
{
    foreach (range(10, 19) as $number) {
        file_put_contents("made$number.php", '<?php return fn($rounds) => Shop\spin($rounds) + 1;');
        serve($seconds / 10, require "made$number.php");
    }
    return [];
}

// Gives its own frame another caller for a while: itself, or an address. The offsets are 8.2's.
function damage(float $seconds, ?int $caller): array
{
    $engine = \FFI::cdef("struct { char before[488]; long *frame; } executor_globals;");
    $frame = $engine->executor_globals->frame;
    [$frame, $own] = [$frame + 0, $frame[6]];
    $frame[6] = $caller ?? \FFI::cast("long", $frame)->cdata;
    $spent = serve($seconds, light(...));
    $frame[6] = $own;
    return $spent;
}

function doze(): array
{
    return recurse(80, fn() => array_map(fn() => [print("\n"), fgets(STDIN)], [0]));
}

// As with MySQL, the server greets first, so the socket's counts do not show who owes an answer.
function consult(float $port): array
{
    $server = stream_socket_client("tcp://127.0.0.1:$port");
    fwrite($server, fgets($server));
    return [strlen(fgets($server))];
}

$unnamed = new class {
    public function run(int $rounds): int
    {
        return spin($rounds) + 1;
    }
};
$closure = fn($rounds) => spin($rounds) + 1; // the closure
$jobs = [
    "shares" => fn($seconds) => serve($seconds, (new Cart())->total(...), light(...), rank(...)),
    "shapes" => fn($seconds) => serve(
        $seconds,
        digest(...),
        iterate(...),
        schedule(...),
        render(...),
        größe猫(...),
        $unnamed->run(...),
        [new Cart(), "missing"],
        $closure
    ),
    "briefly" => fn($seconds) => serve($seconds, briefly(...)),
    "search" => fn($seconds) => serve($seconds, search(...)),
    "deep" => fn($seconds) => recurse(500, fn() => serve($seconds, light(...))),
    "remade" => remade(...),
    "cycle" => fn($seconds) => damage($seconds, null),
    "wild" => fn($seconds) => damage($seconds, 0x7000),
    "doze" => doze(...),
    "consult" => consult(...),
];

echo function_exists("opcache_get_status") && (opcache_get_status()["jit"]["on"] ?? false)
    ? "jit\n" : "ready\n";
while ($line = fgets(STDIN)) {
    [$job, $seconds] = explode(" ", trim($line));
    echo implode(" ", $jobs[$job]((float) $seconds)), "\n";
}
