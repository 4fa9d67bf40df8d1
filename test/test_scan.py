"""Plain scans of a topic table."""

from harness import robot_logs


def test_a_scan_reads_the_topic_as_it_stands(db, make_topic):
    topic = make_topic(3)
    topic.produce(robot_logs.messages(1000))
    db.execute(robot_logs.topic_table(topic))
    assert sorted(db.column("SELECT event_id::text FROM robot_events")) == sorted(
        event["eventId"] for event in robot_logs.events(1000)
    )
