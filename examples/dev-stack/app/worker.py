"""Takes one job at a time. Any number of these can share the queue."""

import os
import time

import tinypg

DO_ONE = r"""
UPDATE jobs
SET words = (SELECT count(*) FROM regexp_matches(text, '\S+', 'g')), worker = :'worker'
WHERE id = (SELECT id FROM jobs WHERE words IS NULL ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id
"""

print("waiting for jobs")
while True:
    try:
        done = tinypg.query(DO_ONE, worker=os.environ["REVL_REPLICA"])
    except tinypg.Error as error:
        done = []
        print(error)
    if done:
        print("did job", done[0])
    else:
        time.sleep(0.5)
