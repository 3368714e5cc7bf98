"""Every key of a kind's file, with its type and meaning."""

from typing import Annotated, TypedDict

from revl.manifest.syntax import values
from revl.manifest.syntax.schema import (
    BaseKind,
    Count,
    Duration,
    Env,
    Filled,
    Means,
    Name,
    Names,
    Packages,
    ReadyTable,
    Scalar,
    ServerSettings,
    Signal,
    Text,
    Value,
    VariableNames,
)

REQUIRED = ("programs", "run", "ready")


_Regex = Annotated[str, Value(values.regex, {"type": "string"})]
_Options = dict[Name, Text]
# `with` is a keyword, so it cannot be written in a class.
_ImageOptions = TypedDict(
    "_ImageOptions",
    {"with": Annotated[_Options, Means("Keys of `with`, made from the service's variables.")]},
    total=False,
)


class ImageVariant(_ImageOptions, total=False):
    """What differs in some images."""

    names: Annotated[Names, Means("Images, without a registry or a tag.")]
    version: Annotated[_Regex, Means("Its first group finds the version in a tag.")]
    ignores_tag: Annotated[bool, Means("Whether any version serves.")]
    packages: Annotated[Packages, Means("Further packages that the image has.")]
    ports: Annotated[dict[Name, Count], Means("The container's number for `port` and the others.")]
    programs: Annotated[Names, Means("The words with which a command starts the server.")]


class ImageTable(ImageVariant, total=False):
    """How a Compose service with one of these images becomes this server."""

    variant: Annotated[list[ImageVariant], Means("Further images, with the keys that differ.")]
    is_database: Annotated[bool, Means("Whether no other version may serve for the tag's.")]
    schemes: Annotated[Names, Means("Those of URLs that mean `port` if they name none.")]
    variable: Annotated[
        Name, Means("The usual one for its URL. Without it, no command is refused.")
    ]
    data: Annotated[Text, Means("Its data folder in the container.")]
    when: Annotated[
        dict[_Regex, _Options],
        Means(
            "Keys of `with` for a NAME=value that matches, and its groups. A later one wins. "
            "`=image IMAGE` and `=mount TARGET` can match too."
        ),
    ]
    refused_variables: Annotated[Names, Means("Patterns of a NAME=value that turns it off.")]
    needed_variables: Annotated[Names, Means("Patterns of a NAME=value without which it is off.")]
    flags: Annotated[
        dict[Text, Text], Means('The setting that a flag, or "" for a bare word, stands for.')
    ]
    argument_variables: Annotated[
        dict[Name, _Regex], Means("Finds the parts of a variable that are further arguments.")
    ]
    setting_variables: Annotated[_Regex, Means("Matches the variables that are settings.")]
    takes_several_values: Annotated[bool, Means("Whether a flag takes all words up to the next.")]
    meanings: Annotated[dict[Name, Name], Means("The port or key of `with` that a setting is.")]
    repeated_settings: Annotated[Names, Means("Settings whose values add up.")]
    refused_repeats: Annotated[Names, Means("Settings that turn it off if they are given twice.")]
    ignored_settings: Annotated[_Regex, Means("Matches those that change no answer.")]
    refused_settings: Annotated[_Regex, Means("Matches a name=value that turns it off.")]
    config_folders: Annotated[Names, Means("The container's folders that hold its configuration.")]
    config_files: Annotated[_Regex, Means("Finds the files in those that it reads.")]
    refused_files: Annotated[_Regex, Means("Finds files there, or in initdb.d, that turn it off.")]
    config_sections: Annotated[Names, Means("The [sections] of a file that are the server's.")]
    has_init_folder: Annotated[bool, Means("Whether the image runs the files in initdb.d.")]
    refused_sql: Annotated[Filled, Means("For grep -Ei: a line of SQL that would run a program.")]
    paths_in_sql: Annotated[_Regex, Means("Finds where SQL names a file in the container.")]
    sql_client: Annotated[Filled, Means("A command that runs the SQL on its standard input.")]


class KindTable(TypedDict, total=False):
    """A kind of server."""

    based_on: Annotated[
        BaseKind,
        Means("A shipped kind, or a kind's file, that gives the keys that this one lacks."),
    ]
    packages: Annotated[Packages, Means("In conda-forge. The first has the server's version.")]
    lists: Annotated[Names, Means("Which of `extensions` and `buckets` it takes, for `admit`.")]
    list_packages: Annotated[dict[Name, Name], Means("The package that such an item needs.")]
    programs: Annotated[Names, Means("The server's program. The first that is found is $server.")]
    companions: Annotated[Names, Means("Programs beside it, which a partial installation lacks.")]
    formulas: Annotated[Names, Means("Homebrew's formulas for it, which may be off PATH.")]
    folders: Annotated[Names, Means("Globs for other folders in which to look for it.")]
    install: Annotated[Filled, Means("What to tell a user who lacks it.")]
    users: Annotated[Names, Means("If it refuses to run as root: the users to try instead.")]
    version: Annotated[
        Filled, Means("A script that prints its version, or exits 77 if $server is another server.")
    ]
    version_file: Annotated[Filled, Means("A file in its data that has the version that wrote it.")]
    major_parts: Annotated[Count, Means("How many numbers make its major version. Default: 1.")]
    opens_older_data: Annotated[bool, Means("Whether a newer major version opens older data.")]
    in_memory: Annotated[bool, Means("Whether `setup` must run again after each start.")]
    marker: Annotated[Filled, Means("A file in its data. A folder that lacks it is refused.")]
    lock_file: Annotated[Filled, Means("A file in its data that it removes as it stops.")]
    ports: Annotated[VariableNames, Means("Further ports. `web` gives $web_port and DB_WEB_PORT.")]
    url: Annotated[
        Filled,
        Means(
            "Its URL. ${credentials} is USER:PASSWORD@, as is ${login} unless it has no password."
        ),
    ]
    page: Annotated[Filled, Means("The URL of its web page, from ${host} and its ports.")]
    username: Annotated[Filled, Means("Its default user, if it has users.")]
    database: Annotated[Scalar, Means("Its default database, if it has databases.")]
    locale: Annotated[Filled, Means("Its default locale, if it has one.")]
    has_password: Annotated[bool, Means("Whether it can ask for a password. Default: true.")]
    has_root: Annotated[bool, Means("Whether it has a second account, with $root_password.")]
    fixed: Annotated[Names, Means("Of username, password and database: those that data keeps.")]
    initialise: Annotated[Filled, Means("A script that fills the empty folder $data.")]
    run: Annotated[Filled, Means('A script that becomes the server. "$@" has its settings.')]
    ready: Annotated[ReadyTable, Means("A log, tcp or http probe.")]
    admit: Annotated[Filled, Means("A script that gives the live server new credentials or lists.")]
    recover: Annotated[Filled, Means("A script for a teardown that finds `lock_file` left over.")]
    keep_original: Annotated[
        Filled, Means("A script that sets the database aside after `setup`, for tests to copy.")
    ]
    copier: Annotated[Filled, Means("A script that stays, and reads `copy` and `drop` as input.")]
    copy: Annotated[
        Filled, Means("Has the copier make the database ${name}, and then print that name.")
    ]
    drop: Annotated[Filled, Means("Has the copier drop the database ${name}, if it exists.")]
    stop_signal: Annotated[Signal, Means("The signal that stops it cleanly. Default: TERM.")]
    discard_signal: Annotated[Signal, Means("A quicker one, for data that is thrown away.")]
    stop_timeout: Annotated[Duration, Means("The time from a stop until SIGKILL. Default: 60s.")]
    client: Annotated[Name, Means("The program that `revl connect` starts.")]
    client_env: Annotated[Env, Means("Variables for its clients. An empty one is unset.")]
    wrappers: Annotated[
        dict[Name, Filled], Means("Scripts that stand in for clients. A key may name several.")
    ]
    setting: Annotated[Filled, Means("The template of one setting, with ${name} and ${value}.")]
    booleans: Annotated[Names, Means("Its words for true and for false.")]
    reserved_settings: Annotated[Names, Means("Settings that a manifest may not change.")]
    settings: Annotated[ServerSettings, Means("Its default settings.")]
    throwaway_settings: Annotated[ServerSettings, Means("Further ones for throwaway data.")]
    image: Annotated[ImageTable, Means("The container images that it stands for.")]
