"""Real Postgres drivers against `vulcan api`. The arguments are the name of a check, and the server's URL."""

import asyncio
import datetime as dt
import sys
import threading
import uuid
from decimal import Decimal

import asyncpg
import pandas
import psycopg
import psycopg2
import sqlalchemy

URL = sys.argv[2]
ENDLESS = "SELECT count(*) FROM generate_series(1, 1000000000000) AS n WHERE n % 7 = 9"
TYPED = {
    "flag": True,
    "small": -3,
    "huge": Decimal(18446744073709551615),
    "exact": Decimal("-12345678901234567890123456789.000120000"),
    "tiny": Decimal("0.00000500"),
    "ratio": 0.1,
    "words": "it's \\ é",
    "raw": b"\x00\xff",
    "day": dt.date(1969, 12, 31),
    "clock": dt.time(1, 2, 3, 4),
    "moment": dt.datetime.fromisoformat("2026-01-02 03:04:05.000006"),
    "instant": dt.datetime.fromisoformat("2026-01-02 03:04:05+00:00"),
    "span": dt.timedelta(days=2, seconds=3),
    "numbers": [1, None, 3],
    "texts": ["a b", 'q"', "NULL"],
    "pair": {"a": 1, "b": "x"},
    "nothing": None,
}


def refused(connection, sql, code):
    try:
        connection.execute(sql)
    except psycopg.Error as error:
        assert error.sqlstate == code, (sql, error.sqlstate, error)
        return str(error)
    raise AssertionError(f"{sql} was not refused")


def values_keep_every_digit_as_text_and_in_binary():
    with psycopg.connect(URL) as connection:
        for binary in (False, True):
            cursor = connection.cursor(binary=binary, row_factory=psycopg.rows.dict_row)
            row = cursor.execute("SELECT * FROM other.typed").fetchone()
            assert row == TYPED, row
            assert str(row["exact"]) == "-12345678901234567890123456789.000120000"
            assert [column.name for column in cursor.execute("SELECT 1 AS a, 2 AS a").description] == ["a", "a"]
    with psycopg2.connect(URL) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT exact, span FROM other.typed WHERE words = %s", [TYPED["words"]])
        assert cursor.fetchall() == [(TYPED["exact"], TYPED["span"])]


def parameters_are_bound_and_never_read_as_sql():
    with psycopg.connect(URL) as connection:
        for placeholder in ("%s", "%t", "%b"):
            for name in TYPED.keys() - {"pair", "nothing"}:
                sql = f"SELECT count(*) FROM other.typed WHERE {name} = {placeholder}"
                assert connection.execute(sql, [TYPED[name]]).fetchone() == (1,), sql
        for text in ["'; DROP TABLE x; --", "''", "\\'", "$1", "a\nb", ""]:
            assert connection.execute("SELECT %s, %s::text", [text, None]).fetchone() == (text, None)
        key = uuid.UUID(int=2**100)
        assert connection.execute("SELECT %t::text, %b::text", [key, key]).fetchone() == (str(key), str(key))
        # The sixth time, psycopg prepares it.
        for least in range(8):
            sql = "SELECT id FROM store.orders WHERE id = ANY(%s) AND id > %s ORDER BY id LIMIT %s"
            found = [row[0] for row in connection.execute(sql, [[1, 3, 4], least, 2])]
            assert found == [number for number in (1, 3, 4) if number > least][:2]
        connection.rollback()
        semantic = "SELECT customers.region, MEASURE(revenue) FROM orders WHERE status = %s AND placed_at < %s GROUP BY 1 ORDER BY 1"
        assert connection.execute(semantic, ["paid", dt.date(2026, 1, 4)]).fetchall() == [("north", 100), ("south", 400)]
        listed = "SELECT SUM(revenue) FROM public.orders WHERE id = ANY(%s) AND status = ANY(%s)"
        assert connection.execute(listed, [[1, 2, 3], ["paid", "it's"]]).fetchone() == (500,)

    async def described_first():
        connection = await asyncpg.connect(URL)
        sql = "SELECT id, placed_at FROM store.orders WHERE id > $1 AND status = $2 AND placed_at < $3::date LIMIT $4"
        rows = await connection.fetch(sql, 1, "paid", dt.date(2026, 1, 4), 5)
        assert [tuple(row) for row in rows] == [(3, dt.datetime.fromisoformat("2026-01-03 09:00"))]
        sql = "SELECT count(*) FROM store.orders WHERE id = ANY($1) AND placed_at::date > $2 HAVING count(*) > $3"
        assert await connection.fetchval(sql, [2, 3, 4], dt.date(2026, 1, 1), 1) == 2
        assert await connection.fetchval("SELECT numbers FROM other.typed") == TYPED["numbers"]
        async with connection.transaction():
            cursor = connection.cursor("SELECT n FROM generate_series(1, 25) AS n ORDER BY n", prefetch=10)
            assert [row[0] async for row in cursor] == list(range(1, 26))
        await connection.close()

    asyncio.run(described_first())


def sqlalchemy_reflects_the_models():
    for driver in ("psycopg", "psycopg2"):
        engine = sqlalchemy.create_engine(URL.replace("postgresql:", f"postgresql+{driver}:"))
        inspector = sqlalchemy.inspect(engine)
        assert inspector.get_schema_names() == ["information_schema", "other", "public", "store"]
        assert sorted(inspector.get_table_names("store")) == ["customers", "lines", "orders", "refunds"]
        assert sorted(inspector.get_view_names("public")) == ["customers", "lines", "orders", "refunds"]
        assert inspector.has_table("typed", "other") and not inspector.has_table("typed", "store")
        columns = {column["name"]: column for column in inspector.get_columns("typed", "other")}
        assert list(columns) == list(TYPED)
        types = [str(columns[name]["type"].compile(engine.dialect)) for name in ("exact", "instant", "numbers", "small")]
        assert types == ["NUMERIC(38, 9)", "TIMESTAMP WITH TIME ZONE", "INTEGER[]", "SMALLINT"], types
        assert columns["exact"]["comment"] == "Isn't <b>rounded</b>"
        assert inspector.get_table_comment("typed", "other")["text"].startswith("<img")
        assert inspector.get_pk_constraint("orders", "store")["constrained_columns"] == []
        assert inspector.get_foreign_keys("orders", "store") == inspector.get_indexes("orders", "store") == []
        # A bare name means the semantic model, and not both.
        names = [column["name"] for column in inspector.get_columns("orders")]
        assert names.count("id") == 1 and "revenue" in names

        metadata = sqlalchemy.MetaData()
        metadata.reflect(engine, schema="store")
        orders = metadata.tables["store.orders"]
        query = sqlalchemy.select(orders.c.status, sqlalchemy.func.sum(orders.c.amount).label("total"))
        frame = pandas.read_sql(query.where(orders.c.id < 4).group_by(orders.c.status).order_by("status"), engine)
        assert frame.values.tolist() == [["open", 200], ["paid", 500]]
        semantic = sqlalchemy.Table("orders", metadata, schema="public", autoload_with=engine)
        query = sqlalchemy.select(sqlalchemy.func.sum(semantic.c.revenue)).where(semantic.c.status == "paid")
        assert pandas.read_sql(query, engine).values.tolist() == [[1300]]


def it_is_read_only_and_keeps_the_limits():
    with psycopg.connect(URL, autocommit=True) as connection:
        for sql in ("DELETE FROM store.orders", "CREATE TABLE t AS SELECT 1", "DROP TABLE store.orders"):
            refused(connection, sql, "25006")
        refused(connection, "WITH gone AS (DELETE FROM store.orders RETURNING *) SELECT * FROM gone", "42000")
        refused(connection, "SELECT * INTO t FROM store.orders", "42000")
        refused(connection, "SELEC 1", "42601")
        assert "reserved" in refused(connection, """SELECT "#duckdb"('1')""", "42000")
        refused(connection, "COPY store.orders TO 'out.csv'", "0A000")
        assert "files cannot be read" in refused(connection, "SELECT * FROM read_csv('config.yaml')", "42000")
        refused(connection, "SELECT * FROM vulcan._runs", "42P01")
        refused(connection, "SELECT * FROM store.column_stats", "42P01")
        refused(connection, "SELECT nope FROM store.orders", "42703")
        refused(connection, "BEGIN ISOLATION LEVEL SERIALIZABLE", "0A000")
        refused(connection, "SET TIME ZONE 'Asia/Tokyo'", "0A000")
        assert "limit of 100 rows" in refused(connection, "SELECT * FROM generate_series(1, 101)", "22000")
        assert len(connection.execute("SELECT * FROM generate_series(1, 100)").fetchall()) == 100

        connection.execute("SET search_path TO store")
        assert connection.execute("SELECT max(credit) FROM customers").fetchone() == (1000,)
        refused(connection, "SELECT * FROM typed", "42P01")

        connection.execute("SET statement_timeout = 200")
        assert "statement_timeout" in refused(connection, ENDLESS, "57014")
        connection.execute("RESET ALL")
        done = threading.Event()

        def keep_cancelling():
            while not done.wait(0.2):
                connection.cancel()

        canceller = threading.Thread(target=keep_cancelling)
        canceller.start()
        assert "cancel" in refused(connection, ENDLESS, "57014").lower()
        done.set()
        canceller.join()
        # The server has one worker, so this also shows that both queries were stopped.
        assert connection.execute("SELECT count(*) FROM store.orders").fetchone() == (4,)


globals()[sys.argv[1]]()
