scheduler: lookahead      # or a simple rule: fifo, the furthest downstream first; shortest, the quickest pick first
silence_s: 5              # a robot that is not heard from for this long loses its claim, and is not counted on
history_rows: 10000000    # the oldest objects beyond this many are forgotten; each takes about 200 bytes
review_megabytes: 500     # for pictures to review; the oldest make room, and labels are always kept
