"""Streams doing their main job: the SQL that users give them, over a real broker."""

from harness import robot_logs


def test_a_stream_gives_the_rows_of_the_batch_query(db, make_topic):
    topic = make_topic(4)
    topic.produce(robot_logs.messages(20_000))
    db.execute(robot_logs.TABLES + robot_logs.topic_table(topic))
    db.start_new_stream("s", robot_logs.INSERT, workers=2, max_batch_events=3000)
    db.wait_for("s")
    assert db.value("SELECT count(*) FROM robot_logs") > 17_000
    assert db.differences(robot_logs.SELECT, "TABLE robot_logs") == []
