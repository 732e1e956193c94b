"""OpenAPI Generator's clients for Python, TypeScript and Java. `make generated-clients` runs this file.

It needs a JDK, node, npm, and Debian's libhttpmime-java and libjakarta-annotation-api-java.
"""

import shutil

import pytest

from tests.client.generated import EXAMPLES, GENERATORS, Project

# The generator's own jar has the rest of what a Java client needs: Jackson and HttpCore.
DEBIAN_JARS = ["/usr/share/java/httpmime.jar", "/usr/share/java/jakarta-annotation-api.jar"]


@pytest.fixture
def project(server, tmp_path):
    return Project(server, tmp_path)


def generator_jar():
    [jar] = GENERATORS.glob("lib/*/site-packages/openapi_generator_cli/*.jar")
    return str(jar)


def generate(project, language, folder, *options):
    project.run(
        "java",
        "-jar",
        generator_jar(),
        "generate",
        "-i",
        "openapi.json",
        "-g",
        language,
        "-o",
        folder,
        *options,
    )


def test_python(project):
    generate(project, "python", ".")
    project.check_main_job(GENERATORS / "bin/python", EXAMPLES / "with_openapi_generator.py")


def test_typescript(project):
    generate(project, "typescript-fetch", "leafpath")
    shutil.copy(EXAMPLES / "main-job.ts", project.folder)
    project.run(
        "npm", "install", "--prefix", ".", "--no-audit", "--no-fund", "typescript@5", "@types/node@20"
    )
    project.run(
        "node_modules/.bin/tsc", "--strict", "--target", "es2022", "--module", "commonjs", "main-job.ts"
    )
    project.check_main_job("node", "main-job.js")


def test_java(project):
    generate(project, "java", "leafpath", "-p", "library=native,useJakartaEe=true,openApiNullable=false")
    class_path = ":".join(["classes", generator_jar(), *DEBIAN_JARS])
    sources = [EXAMPLES / "MainJob.java", *project.folder.glob("leafpath/src/main/**/*.java")]
    project.run("javac", "-proc:none", "-cp", class_path, "-d", "classes", *sources)
    project.check_main_job("java", "-cp", class_path, "MainJob")
