# Completion for lookback and lookbackd. Commands and options come from their --help.
# shellcheck shell=bash

# _lookback_values OPTION COMMAND
_lookback_values() {
    case $1 in
    --kind) echo cpu offcpu wall faults goroutines alloc leak brk mmap calls ;;
    -e | --event) [[ $2 != record ]] || echo cpu offcpu faults alloc brk mmap ;;
    --by) echo pid comm thread user unit container pod parent script module reason syscall target probe age ;;
    --reason)
        echo lock disk network pipe fault memory gc safepoint stopped runqueue \
            throttled other condition poll sleep child idle
        ;;
    --count) echo us ms samples ;;
    --sort)
        if [[ $2 == top ]]; then
            echo cpu user system runnable blocked switches migrations faults rss growth selected
        else
            echo self total
        fi
        ;;
    --format) if [[ $2 == flame ]]; then echo svg html; else echo pprof speedscope firefox; fi ;;
    --faults | --targets) echo yes no ;;
    --last) echo 1m 5m 15m 1h 1d ;;
    --min) echo 50ms 100ms 500ms 1s ;;
    --step) echo 100ms 1s 10s 1m ;;
    --user) compgen -u ;;
    --comm) ps -eo comm= ;;
    -p | --pid) ps -eo pid= ;;
    -u | --unit) systemctl list-units --type=service,scope --plain --no-legend | cut -d' ' -f1 ;;
    esac 2>/dev/null
}

_lookback() {
    local program=$1 word=$2 previous=$3 help words command=()
    [[ $program == *lookbackd ]] || ((COMP_CWORD == 1)) || command=("${COMP_WORDS[1]}")
    help=$("$program" "${command[@]}" --help 2>/dev/null)

    if [[ $program != *lookbackd ]] && ((COMP_CWORD == 1)); then
        words=$(sed -nE 's/^  ([a-z]+) .*/\1/p' <<<"$help")
    elif [[ $word == -* ]]; then
        words=$(sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p' <<<"$help")
    else
        words=$(_lookback_values "$previous" "${command[0]-}")
    fi
    # Not `compgen -W`, which would expand a process name such as $(reboot).
    local candidate
    COMPREPLY=()
    while read -r candidate; do
        [[ -z $candidate || $candidate != "$word"* ]] || COMPREPLY+=("$(printf %q "$candidate")")
    done < <(tr -s ' ' '\n' <<<"$words")
}

complete -o default -F _lookback lookback lookbackd
