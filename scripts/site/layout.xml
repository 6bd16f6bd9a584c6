<!-- The tabs of the reference, with one that leads back to the manual. -->
<doxygenlayout version="1.0">
  <navindex>
    <tab type="user" url="../index.html" title="Manual"/>
    <tab type="mainpage" title="Reference"/>
    <tab type="filelist" title="Headers" intro="The public headers, and what each declares."/>
    <tab type="classlist" title="Classes" intro="The classes, and the structs of options."/>
    <tab type="namespacelist" title="Namespaces" intro="Each namespace's page has its free functions."/>
    <tab type="namespacemembers" title="Functions"/>
    <tab type="globals" title="C and macros"/>
  </navindex>
</doxygenlayout>
