<?php
// A page for php-fpm. It prints its worker's pid, after what the query string asks for.

class Orders
{
    public function __construct(private PDO $database)
    {
    }

    public function lock(): void
    {
        $this->database->query("select pg_advisory_xact_lock(1)");
    }
}

function render(int $rounds): int
{
    for ($state = 1; $rounds--;) {
        $state = ($state * 69069 + 1) & 0xffffff;
    }
    return $state;
}

function fail(): void
{
    trigger_error("as asked", E_USER_ERROR);
}

echo getmypid(), "\n";
if (isset($_GET["database"])) {
    $port = (int) $_GET["database"];
    (new Orders(new PDO("pgsql:host=127.0.0.1;port=$port;dbname=postgres;user=nobody")))->lock();
}
render((int) ($_GET["rounds"] ?? 0));
if (isset($_GET["fail"])) {
    array_map(fail(...), [0]);
}
