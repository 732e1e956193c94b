"""The client that openapi-python-client makes. other_generators.py has the slower ones."""

from tests.client.generated import EXAMPLES, GENERATORS, Project


def test_openapi_python_client_omits_nothing_and_does_the_main_job(server, tmp_path):
    project = Project(server, tmp_path)
    options = [
        "--path",
        "openapi.json",
        "--meta",
        "none",
        "--output-path",
        "leafpath_api",
        "--fail-on-warning",
    ]
    options += ["--config", EXAMPLES / "openapi-python-client.yml"]
    project.run(GENERATORS / "bin/openapi-python-client", "generate", *options)
    project.check_main_job(GENERATORS / "bin/python", EXAMPLES / "with_openapi_python_client.py")
