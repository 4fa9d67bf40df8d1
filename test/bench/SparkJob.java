import static org.apache.spark.sql.functions.broadcast;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import org.apache.spark.api.java.function.VoidFunction2;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.ForeachWriter;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.apache.spark.sql.streaming.Trigger;

/**
 * The reference workload in Structured Streaming, for spark.py.
 *
 * <p>Each line of input ends the query before it and starts one: "drain TOPIC OFFSETS TABLE" or
 * "follow TOPIC OFFSETS". "ok" is printed when a drain has ended, or a follow has started.
 */
public class SparkJob {
    // Larger batches cost PostgreSQL more CPU a row.
    static final int BATCH_ROWS = 1000;
    static final String URL = System.getenv("JDBC_URL");
    static final Properties JDBC = new Properties();

    static {
        JDBC.put("user", "postgres");
        JDBC.put("password", System.getenv("JDBC_PASSWORD"));
        JDBC.put("driver", "org.postgresql.Driver");
        JDBC.put("batchsize", String.valueOf(BATCH_ROWS));
    }

    // inline() keeps the optimizer from parsing each message once more for the filter.
    static final String QUERY = """
        SELECT eventId AS event_id, CAST(timeStamp AS TIMESTAMP) AS time_stamp, level,
               tenantId AS tenant_id, robot.id AS robot_id, robot.machine, job.process, message,
               durationMs AS duration_ms, t.name AS tenant_name, t.plan AS tenant_plan,
               r.name AS robot_name, raw_message, published
        FROM (SELECT CAST(value AS STRING) AS raw_message, timestamp AS published,
                     inline(array(from_json(CAST(value AS STRING), '
                         eventId STRING, timeStamp STRING, level STRING, tenantId INT,
                         robot STRUCT<id: INT, machine: STRING>, job STRUCT<process: STRING>,
                         message STRING, durationMs DOUBLE')))
              FROM messages) e
             LEFT JOIN tenants t ON t.tenant_id = e.tenantId
             LEFT JOIN robots r ON r.robot_id = e.robot.id
        WHERE level <> 'Trace'
        """;

    public static void main(String[] arguments) throws Exception {
        SparkSession spark = SparkSession.builder().getOrCreate();
        for (String table : List.of("tenants", "robots")) {
            broadcast(spark.read().jdbc(URL, table, JDBC).cache()).createTempView(table);
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            for (StreamingQuery query : spark.streams().active()) {
                query.stop();
            }
            spark.readStream()
                .format("kafka")
                .option("kafka.bootstrap.servers", arguments[0])
                .option("kafka.max.poll.records", 10_000)
                .option("kafka.max.partition.fetch.bytes", 4_000_000)
                .option("subscribe", words[1])
                .option("startingOffsets", words[2])
                .load()
                .createOrReplaceTempView("messages");
            if (words[0].equals("drain")) {
                drain(spark.sql(QUERY).drop("published"), words[3]);
            } else {
                follow(spark.sql(QUERY));
            }
            System.out.println("ok");
        }
        System.exit(0);
    }

    /** The whole backlog is one micro-batch, which has the least overhead. */
    static void drain(Dataset<Row> rows, String table) throws Exception {
        VoidFunction2<Dataset<Row>, Long> append =
            (batch, number) -> batch.write().mode("append").jdbc(URL, table, JDBC);
        rows.writeStream().foreachBatch(append).trigger(Trigger.AvailableNow()).start()
            .awaitTermination();
    }

    static void follow(Dataset<Row> rows) throws Exception {
        GroupCommit.opened.drainPermits();
        rows.writeStream().foreach(new GroupCommit()).outputMode("update")
            .trigger(Trigger.RealTime()).start();
        GroupCommit.opened.acquire(rows.sparkSession().sparkContext().defaultParallelism());
    }

    /**
     * Real-time mode hands over single rows, and a commit for each could not keep up. So the tasks
     * share a thread that commits whatever has arrived since its last commit.
     */
    static class GroupCommit extends ForeachWriter<Row> {
        static final String INSERT = "INSERT INTO robot_logs VALUES (?" + ", ?".repeat(13) + ")";
        static final BlockingQueue<Object> queue = new ArrayBlockingQueue<>(50_000);
        static final Semaphore opened = new Semaphore(0);

        static {
            new Thread(GroupCommit::write).start();
        }

        @Override
        public boolean open(long partition, long epoch) {
            opened.release();
            return true;
        }

        @Override
        public void process(Row row) {
            enqueue(row);
        }

        /** Spark saves its offsets next, so the rows must be committed first. */
        @Override
        public void close(Throwable error) {
            CompletableFuture<Void> committed = new CompletableFuture<>();
            enqueue(committed);
            committed.join();
        }

        private static void enqueue(Object item) {
            try {
                queue.put(item);
            } catch (InterruptedException stopped) {
                throw new IllegalStateException(stopped);
            }
        }

        private static void write() {
            try (Connection connection = DriverManager.getConnection(URL, JDBC)) {
                connection.setAutoCommit(false);
                PreparedStatement statement = connection.prepareStatement(INSERT);
                while (true) {
                    List<Object> items = new ArrayList<>(List.of(queue.take()));
                    queue.drainTo(items, BATCH_ROWS - 1);
                    for (Object item : items) {
                        if (item instanceof Row row) {
                            for (int i = 0; i < row.size(); i++) {
                                statement.setObject(i + 1, row.get(i));
                            }
                            statement.addBatch();
                        }
                    }
                    statement.executeBatch();
                    connection.commit();
                    for (Object item : items) {
                        if (item instanceof CompletableFuture<?> committed) {
                            committed.complete(null);
                        }
                    }
                }
            } catch (Exception failure) {
                failure.printStackTrace();
                System.exit(1);
            }
        }
    }
}
