#!/bin/sh
# A server of numbered records, and its client. Each runs as the PROGRAM of workload.sh.
#   ledger serve PORT FILE   acknowledges records from a cache that reaches FILE only at a clean stop
#   ledger write HOST PORT   sends five records a second, and reports each to the timeline as ACK or REFUSED

serve() {
  cat "$2" >/tmp/cache
  trap ': >/tmp/closed; cat /tmp/cache >"$2"; exit 0' TERM
  nc -ll -p "$1" -e /bin/ledger answer &
  wait $!
}

answer() {
  read -r record || exit
  if [ "$record" = list ]; then exec cat /tmp/cache; fi
  echo "$record" >>/tmp/cache
  # Asked after the write, so that no record is acknowledged that the stop has missed.
  [ -e /tmp/closed ] || echo "$record"
}

write() {
  run=$(date +%s)
  number=0
  while sleep 0.2; do
    record=$run-$((number += 1))
    if [ "$(echo "$record" | nc -w 2 "$1" "$2")" = "$record" ]; then result=ACK; else result=REFUSED; fi
    echo "$result $record" >/tmp/report
  done
}

"$@"
