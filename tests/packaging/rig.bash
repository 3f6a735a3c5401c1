# What these tests share. Each takes the binary as its argument, and needs root.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
binary=$(realpath "${1:-$root/target/debug/penstock}")
# /tmp is often in memory.
work=$(mktemp -d /var/tmp/penstock-test.XXXXXX)
chmod 755 "$work"
install "$binary" "$work/penstock"
any_ports=(--override listeners=PLAINTEXT://127.0.0.1:0 --override penstock.http.listener=127.0.0.1:0)

tidy() { :; }

finish() {
    local status=$? job
    for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
    wait
    tidy
    ((status == 0)) || tail -n 20 "$work"/*.log >&2 || true
    rm -rf "$work"
}
trap finish EXIT

fail() {
    echo "FAILED: $1" >&2
    exit 1
}

# expect WHAT EXPECTED ACTUAL
expect() {
    [[ $3 == "$2" ]] || fail "$1: expected '$2', got '$3'"
}

# await WHAT COMMAND...
await() {
    local deadline=$((SECONDS + 60))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "timed out waiting for $1"
        sleep 0.05
    done
}

# address LOG PREFIX: the address that a start has logged after this word.
address() {
    grep -oP "$2\K(127\.0\.0\.1|localhost):\d+" "$1" | head -n 1
}
