"""Each kind's usual client library, used as an application would use it.

A function gets the server's variables. It adds `word` to a set in the server, or with no word it
returns that set. It raises if it is refused.
"""

import base64
import json
import smtplib
import urllib.request
from contextlib import closing
from importlib import import_module
from urllib.parse import unquote, urlsplit

from sandbox import require


def library(name):
    try:
        return import_module(name)
    except ImportError:
        require(False, f"needs {name}: pip install '.[test,matrix]'")


def parts_of(env):
    """The user, password, port and database in its URL."""
    url = urlsplit(env["DB_URL"])
    return unquote(url.username or ""), unquote(url.password or ""), url.port, unquote(url.path[1:])


def _in_a_table(connection, word):
    with connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE IF NOT EXISTS words (word text)")
        if word:
            cursor.execute("INSERT INTO words VALUES (%s)", [word])
        cursor.execute("SELECT word FROM words")
        return {row[0] for row in cursor.fetchall()}


def psycopg(env, word):
    return _in_a_table(library("psycopg").connect(env["DB_URL"], autocommit=True), word)


def pymysql(env, word):
    user, password, port, database = parts_of(env)
    login = {"user": user, "password": password.encode(), "database": database}
    connect = library("pymysql").connect
    return _in_a_table(connect(host="127.0.0.1", port=port, autocommit=True, **login), word)


def redis(env, word):
    with library("redis").from_url(env["DB_URL"], decode_responses=True) as client:
        if word:
            client.sadd("words", word)
        return client.smembers("words")


def pymemcache(env, word):
    user, password, port, _ = parts_of(env)
    client = library("pymemcache").Client(("127.0.0.1", port), default_noreply=False)
    with closing(client):
        if password:  # the text protocol logs in with its first `set`
            client.set("login", f"{user} {password}".encode())
        if word and not client.add("words", word):
            client.append("words", f" {word}")
        return set(client.get("words", b"").decode().split())


def pymongo(env, word):
    with library("pymongo").MongoClient(env["DB_URL"], journal=True) as client:
        words = client.get_default_database().words
        if word:
            words.insert_one({"word": word})
        return set(words.distinct("word"))


def pymongo_in_a_transaction(env, word):
    """Which only a replica set has."""
    with library("pymongo").MongoClient(env["DB_URL"], replicaSet="rs0", w="majority") as client:
        words = client.get_default_database().words
        words.create_index("word")  # before 4.4, a transaction cannot make the collection
        if word:
            with client.start_session() as session:
                session.with_transaction(lambda one: words.insert_one({"word": word}, session=one))
        return set(words.distinct("word"))


def boto3(env, word):
    login = {"aws_access_key_id": env["DB_USER"], "aws_secret_access_key": env["DB_PASSWORD"]}
    client = library("boto3").client("s3", "us-east-1", endpoint_url=env["DB_URL"], **login)
    with closing(client):
        if word:
            client.put_object(Bucket="words", Key=word, Body=b"text")
        return {one["Key"] for one in client.list_objects_v2(Bucket="words").get("Contents", ())}


def smtp_and_http(env, word):
    user, password, port, _ = parts_of(env)
    if word:
        with smtplib.SMTP("127.0.0.1", port, "localhost") as smtp:
            smtp.ehlo()
            if password:  # `login` takes only ASCII
                plain = base64.b64encode(f"\0{user}\0{password}".encode()).decode()
                smtp.docmd("AUTH PLAIN", plain)
            smtp.sendmail("a@example.com", "b@example.com", f"Subject: {word}\r\n\r\nText\r\n")
        return None
    login = base64.b64encode(f"{user}:{password}".encode()).decode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{env['DB_WEB_PORT']}/api/v1/messages",
        headers={"Authorization": f"Basic {login}"} if password else {},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return {message["Subject"] for message in json.load(answer)["messages"]}


def pika(env, word):
    module = library("pika")
    with module.BlockingConnection(module.URLParameters(env["DB_URL"])) as connection:
        channel = connection.channel()
        channel.queue_declare("words", durable=True)
        channel.confirm_delivery()
        if word:
            channel.basic_publish("", "words", word, module.BasicProperties(delivery_mode=2))
        # None is acknowledged, so all go back to the queue.
        return {body.decode() for body in iter(lambda: channel.basic_get("words")[2], None)}


def opensearchpy(env, word):
    with closing(library("opensearchpy").OpenSearch(env["DB_URL"], timeout=60)) as client:
        if word:
            client.index(index="words", id=word, body={"word": word}, refresh=True)
        found = client.search(index="words", ignore_unavailable=True)
        return {hit["_id"] for hit in found["hits"]["hits"]}
