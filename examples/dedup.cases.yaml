cases:
  - name: a retry is marked, and another event type is not
    input:
      - {user_id: u1, event_type: click, event_time: 1714564800000}
      - {user_id: u1, event_type: click, event_time: 1714564801000}
      - {user_id: u1, event_type: view, event_time: 1714564802000}
    output:
      - {user_id: u1, event_type: click, event_time: 1714564800000, is_deduplicated: false}
      - {user_id: u1, event_type: click, event_time: 1714564801000, is_deduplicated: true}
      - {user_id: u1, event_type: view, event_time: 1714564802000, is_deduplicated: false}

  - name: each repeat keeps the key known for another hour
    input:
      - {user_id: u1, event_type: click, event_time: 1714564800000}
      - {user_id: u1, event_type: click, event_time: 1714568400000}
      - {user_id: u1, event_type: click, event_time: 1714572000000}
      - {user_id: u1, event_type: click, event_time: 1714575600001}
    output:
      - {user_id: u1, event_type: click, event_time: 1714564800000, is_deduplicated: false}
      - {user_id: u1, event_type: click, event_time: 1714568400000, is_deduplicated: true}
      - {user_id: u1, event_type: click, event_time: 1714572000000, is_deduplicated: true}
      - {user_id: u1, event_type: click, event_time: 1714575600001, is_deduplicated: false}

  - name: pings are dropped, and bad records become dead letters
    input:
      - {user_id: u1, event_type: ping, event_time: 1714564800000}
      - '{"user_id": "cut short'
      - {user_id: u1, event_type: click, event_time: 1714564800}
      - {event_type: click, event_time: 1714564800000}
    output: []
    dead_letters: [malformed, bad_time, missing_key]
