from newseval import Match, Task

task = Task("quiz", data=[{"q": "1+1?", "key": "2"}], prompt="{q}", graders=[Match("right", "key")])
