#!/bin/sh
# PID 1 of every lab container. Standard output is a TCP connection to the timeline, so each line is an
# entry, and the connection's end marks the container's real death, SIGKILL included.
#   ON_TERM       seconds from SIGTERM to exit, or "ignore"
#   EXIT_CODE     exit status after SIGTERM
#   SERVE_HTTP    if set, /cgi-bin/prestop on port 8080 reports PRESTOP
#   DIARY         a file that gets a word at each start and at each exit, never synced; DIARY reports it at the start.
#                 A block device keeps it in its first sector.
#   PROGRAM       a command to run; it gets the SIGTERM, and the container ends with it
# SIGUSR1 stands for the work being done: the container exits 0 by itself.
echo "$POD_NAMESPACE $POD_NAME $POD_UID $NODE_NAME $CONTAINER"

read_diary() { head -c 512 "$DIARY" | tr -d '\000'; }
write_diary() {
  if [ -b "$DIARY" ]; then
    printf '%s%s,' "$(read_diary)" "$1" | dd of="$DIARY" conv=notrunc 2>/dev/null
  else
    printf '%s,' "$1" >>"$DIARY"
  fi
}

on_term() {
  echo SIGTERM
  [ "$ON_TERM" = ignore ] && return
  sleep "${ON_TERM:-0}"
  if [ -n "$program" ]; then kill "$program" && wait "$program"; fi
  if [ -n "$DIARY" ]; then write_diary exit; fi
  echo EXIT
  exit "${EXIT_CODE:-0}"
}
on_finish() {
  echo FINISHED
  exit 0
}
trap on_term TERM
trap on_finish USR1

# Hooks run outside this shell and reach the timeline through the pipe.
mkfifo /tmp/report
cat <>/tmp/report &
if [ -n "$SERVE_HTTP" ]; then httpd -p 8080 -h /www; fi

if [ -n "$DIARY" ]; then
  write_diary start
  echo "DIARY $(read_diary)"
fi

echo START
if [ -n "$PROGRAM" ]; then
  $PROGRAM </dev/null >/tmp/program.log 2>&1 &
  program=$!
  wait "$program"
  exit
fi
while :; do
  sleep 3600 &
  wait $!
done
