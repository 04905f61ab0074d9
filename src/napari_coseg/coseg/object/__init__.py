"""The `object` task: where is the thing that both images show?"""
